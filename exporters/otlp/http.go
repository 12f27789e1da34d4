package otlp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	collectormetrics "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	collectortrace "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"cltap/internal/otelenv"
)

const (
	maxResponseSize  = 4 << 20
	maxRedirectCount = 5

	mediaTypeJSON = "application/json"
	mediaTypeHTML = "text/html"
)

// setUpHTTP passes every setting to the official exporter, so that its own parsing of the variables has no effect.
// Its retries are off: they end with the request's timeout, and drop the data.
func (c *Client) setUpHTTP(ctx context.Context, signal otelenv.Signal) (err error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = c.tlsConfig
	c.closeConnections = transport.CloseIdleConnections
	httpClient := &http.Client{Transport: checkingTransport{transport, signal}, Timeout: c.requestTimeout}
	httpClient.CheckRedirect = func(_ *http.Request, previous []*http.Request) error {
		if len(previous) > maxRedirectCount {
			return &Refusal{message: fmt.Sprintf("more than %d redirects", maxRedirectCount)}
		}
		return nil
	}
	if signal == otelenv.Metrics {
		compression := otlpmetrichttp.NoCompression
		if c.usesGzip {
			compression = otlpmetrichttp.GzipCompression
		}
		c.metrics, err = otlpmetrichttp.New(ctx,
			otlpmetrichttp.WithHTTPClient(httpClient), otlpmetrichttp.WithTLSClientConfig(nil),
			otlpmetrichttp.WithEndpointURL(c.target), otlpmetrichttp.WithHeaders(c.headers),
			otlpmetrichttp.WithCompression(compression), otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig{}))
		return err
	}
	compression, encoding := otlptracehttp.NoCompression, otlptracehttp.EncodingProtobuf
	if c.usesGzip {
		compression = otlptracehttp.GzipCompression
	}
	if c.protocol == protocolJSON {
		encoding = otlptracehttp.EncodingJSON
	}
	c.spans = otlptracehttp.NewClient(
		otlptracehttp.WithHTTPClient(httpClient), otlptracehttp.WithTLSClientConfig(nil),
		otlptracehttp.WithEndpointURL(c.target), otlptracehttp.WithHeaders(c.headers), otlptracehttp.WithEncoding(encoding),
		otlptracehttp.WithCompression(compression), otlptracehttp.WithRetry(otlptracehttp.RetryConfig{}))
	return c.spans.Start(ctx)
}

// checkingTransport returns a response only for a complete OTLP success, or for a redirect that is safe to follow.
// Any other response becomes a *Refusal or a *transientError.
type checkingTransport struct {
	next   http.RoundTripper
	signal otelenv.Signal
}

func (t checkingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponseSize))
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	if err := checkHTTPResponse(response, body, t.signal); err != nil {
		return nil, err
	}
	response.Body, response.ContentLength = http.NoBody, 0
	return response, nil
}

func checkHTTPResponse(response *http.Response, body []byte, signal otelenv.Signal) error {
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	switch code := response.StatusCode; {
	case code >= 200 && code < 300:
		var decoded proto.Message = new(collectortrace.ExportTraceServiceResponse)
		if signal == otelenv.Metrics {
			decoded = new(collectormetrics.ExportMetricsServiceResponse)
		}
		if !decodeBody(body, mediaType, decoded) {
			return &Refusal{message: fmt.Sprintf("%s, but the body is not an OTLP response (Content-Type %q)", response.Status, mediaType)}
		}
		return checkPartialSuccess(decoded)
	case code >= 300 && code < 400:
		return checkRedirect(response)
	case code == http.StatusTooManyRequests, code == http.StatusBadGateway, code == http.StatusServiceUnavailable,
		code == http.StatusGatewayTimeout:
		return &transientError{
			message:    "the collector is busy: " + describeFailure(response.Status, body, mediaType),
			retryAfter: parseRetryAfter(response.Header.Get("Retry-After")),
		}
	}
	return &Refusal{
		Unsupported: response.StatusCode == http.StatusNotFound, message: describeFailure(response.Status, body, mediaType),
	}
}

// decodeBody reports whether body is a message of the given type. Arbitrary bytes can parse as unknown fields, so those
// are accepted only beside a known field.
func decodeBody(body []byte, mediaType string, message proto.Message) bool {
	switch {
	case mediaType == mediaTypeHTML:
		return false
	case len(body) == 0:
		return true
	case mediaType == mediaTypeJSON || body[0] == '{':
		if protojson.Unmarshal(body, message) == nil {
			return true
		}
		return protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, message) == nil && proto.Size(message) > 0
	}
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, message) == nil && proto.Size(message) > 0
}

// checkRedirect allows a redirect that repeats the POST, and that sends the data and the headers neither to another
// host nor without TLS.
func checkRedirect(response *http.Response) error {
	location, err := response.Location()
	if err != nil {
		return &Refusal{message: response.Status}
	}
	origin := response.Request.URL
	repeatsPost := response.StatusCode == http.StatusTemporaryRedirect || response.StatusCode == http.StatusPermanentRedirect
	if repeatsPost && location.Hostname() == origin.Hostname() && (location.Scheme == "https" || location.Scheme == origin.Scheme) {
		return nil
	}
	withoutSecrets := url.URL{Scheme: location.Scheme, Host: location.Host, Path: location.Path}
	return &Refusal{message: fmt.Sprintf("%s: the endpoint redirects to %s", response.Status, &withoutSecrets)}
}

// describeFailure adds the message of a body, which OTLP defines as a google.rpc.Status. A proxy may send text instead.
func describeFailure(httpStatus string, body []byte, mediaType string) string {
	var status statuspb.Status
	switch {
	case decodeBody(body, mediaType, &status) && status.GetMessage() != "":
		return httpStatus + ": " + status.GetMessage()
	case len(body) == 0, mediaType == mediaTypeHTML, bytes.ContainsFunc(body, isBinaryCharacter):
		return httpStatus
	}
	return httpStatus + ": " + string(body)
}

func isBinaryCharacter(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' }

// parseRetryAfter takes seconds or a date, and returns 0 for anything else.
func parseRetryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return max(time.Until(date), 0)
	}
	return 0
}
