package otlp

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"cltap/internal/otelenv"
)

const mediaTypeProtobuf = "application/x-protobuf"

// classifyResponse describes the result of a response, without a connection.
func classifyResponse(statusCode int, header http.Header, body string) string {
	response := &http.Response{
		StatusCode: statusCode, Status: fmt.Sprint(statusCode), Header: header,
		Request: &http.Request{URL: &url.URL{Scheme: "https", Host: "collector.test", Path: "/v1/traces"}},
	}
	err := checkHTTPResponse(response, []byte(body), otelenv.Traces)
	if err == nil {
		return "accepted"
	}
	err = settings{}.classifyError(err)
	if transient, isTransient := errors.AsType[*transientError](err); isTransient {
		return fmt.Sprintf("retried after %s: %s", transient.retryAfter, err)
	}
	if refusal, _ := errors.AsType[*Refusal](err); refusal.Partial {
		return fmt.Sprintf("rejected %d: %s", refusal.Rejected, err)
	}
	return "refused: " + err.Error()
}

func TestOnlyOTLPResponsesAreAccepted(t *testing.T) {
	const notOTLP = "refused: 200, but the body is not an OTLP response"
	for _, test := range []struct {
		statusCode                      int
		mediaType, body, expectedPrefix string
	}{
		{200, mediaTypeProtobuf, "", "accepted"},
		{200, mediaTypeProtobuf, "\n\x00", "accepted"},
		{202, "", "", "accepted"},
		{200, mediaTypeJSON + "; charset=utf-8", "{}\n", "accepted"},
		{200, mediaTypeJSON, `{"partialSuccess":{},"newField":1}`, "accepted"},
		{200, mediaTypeJSON, `{"partialSuccess":{"rejectedSpans":"3","errorMessage":"old"}}`, "rejected 3: old"},
		{200, "", "\n\x07\x08\x03\x12\x03old", "rejected 3: old"},
		{200, mediaTypeHTML, "", notOTLP},
		{200, "Text/HTML; charset=utf-8", "<p>Sign in", notOTLP},
		{200, mediaTypeProtobuf, "<p>Sign in", notOTLP},
		{200, "text/plain", "hi", notOTLP}, // a valid unknown field
		{200, mediaTypeJSON, `{"error":"sign in"}`, notOTLP},
		{400, mediaTypeProtobuf, "\x08\x03\x12\x06no key", "refused: 400: no key"},
		{400, mediaTypeJSON, `{"code":3,"message":"no key"}`, "refused: 400: no key"},
		{401, "text/plain", "no\nkey\n", "refused: 401: no key"},
		{503, mediaTypeProtobuf, "\x08\x0e\x12\x04full", "retried after 2s: the collector is busy: 503: full"},
	} {
		header := http.Header{"Content-Type": {test.mediaType}, "Retry-After": {"2"}}
		if actual := classifyResponse(test.statusCode, header, test.body); !strings.HasPrefix(actual, test.expectedPrefix) {
			t.Errorf("%+v: got %q", test, actual)
		}
	}
}

func TestRedirectsKeepTheMethodTheHostAndTLS(t *testing.T) {
	for _, test := range []struct {
		statusCode int
		location   string
		isFollowed bool
	}{
		{307, "/otlp", true},
		{308, "https://collector.test:4318/otlp", true},
		{301, "/otlp", false},
		{302, "/login?token=SECRET", false},
		{303, "/login", false},
		{304, "", false},
		{307, "https://other.test/v1/traces", false},
		{307, "http://collector.test/v1/traces", false},
	} {
		result := classifyResponse(test.statusCode, http.Header{"Location": {test.location}}, "")
		if (result == "accepted") != test.isFollowed || strings.Contains(result, "SECRET") {
			t.Errorf("%+v: got %q", test, result)
		}
	}
}

func FuzzResponses(f *testing.F) {
	f.Add(uint16(200), mediaTypeJSON, `{"partialSuccess":{"rejectedSpans":"-3"}}`)
	f.Add(uint16(500), mediaTypeProtobuf, "\x12\x02\xff\n")
	f.Fuzz(func(t *testing.T, statusCode uint16, mediaType, body string) {
		result := classifyResponse(int(statusCode), http.Header{"Content-Type": {mediaType}}, body)
		if result == "accepted" && statusCode/100 != 2 || !utf8.ValidString(result) || strings.Contains(result, "\n") {
			t.Errorf("got %q", result)
		}
	})
}
