package otlp

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"cltap/internal/otelenv"
)

// The values of OTEL_EXPORTER_OTLP_PROTOCOL.
const (
	protocolGRPC     = "grpc"
	protocolProtobuf = "http/protobuf"
	protocolJSON     = "http/json"
)

const (
	defaultGRPCEndpoint   = "http://localhost:4317"
	defaultHTTPEndpoint   = "http://localhost:4318"
	defaultRequestTimeout = 10 * time.Second
)

// settings holds a signal's OTEL_EXPORTER_OTLP_* variables.
type settings struct {
	protocol string
	// address is the endpoint without any password or query. Messages show it, and it identifies checkpoints.
	address        string
	target         string // the URL of a POST, or a gRPC target
	isInsecure     bool   // gRPC without TLS
	tlsConfig      *tls.Config
	headers        map[string]string
	usesGzip       bool
	requestTimeout time.Duration // 0 is none
	isTimeoutSet   bool
}

// variableReader reads the variables of one signal.
type variableReader struct {
	signal otelenv.Signal
	getenv func(string) string
	warn   func(string)
}

// readSettings warns of an invalid enum or number, and ignores it. An invalid endpoint, header or certificate is an error,
// since the data would otherwise go elsewhere, or with less protection.
func readSettings(r variableReader) (s settings, err error) {
	s.protocol = cmp.Or(r.readEnum("PROTOCOL", protocolProtobuf, protocolJSON, protocolGRPC), protocolProtobuf)
	s.usesGzip = r.readEnum("COMPRESSION", "gzip", "none") == "gzip"
	s.requestTimeout, s.isTimeoutSet = r.readTimeout()
	if s.protocol == protocolGRPC {
		err = s.readGRPCEndpoint(r)
	} else {
		err = s.readHTTPEndpoint(r)
	}
	if err != nil {
		return s, err
	}
	if s.headers, err = r.readHeaders(); err != nil {
		return s, err
	}
	s.tlsConfig, err = r.readTLSConfig()
	return s, err
}

func (r variableReader) find(setting string) (variable, value string) {
	return r.signal.FindOTLPVariable(r.getenv, setting)
}

func (r variableReader) readEnum(setting string, allowed ...string) string {
	for _, variable := range r.signal.ListOTLPVariables(setting) {
		if value := otelenv.ParseEnum(variable, r.getenv(variable), allowed, r.warn); value != "" {
			return value
		}
	}
	return ""
}

func (r variableReader) readTimeout() (timeout time.Duration, isSet bool) {
	for _, variable := range r.signal.ListOTLPVariables("TIMEOUT") {
		if milliseconds, isValid := otelenv.ParseInteger(variable, r.getenv(variable), 0, r.warn); isValid {
			return time.Duration(milliseconds) * time.Millisecond, true
		}
	}
	return defaultRequestTimeout, false
}

// parseEndpoint drops a password and a query, which OTLP does not use. Its result is nil for an invalid URL.
func parseEndpoint(endpoint string) *url.URL {
	parsed, err := url.Parse(endpoint)
	if err != nil {
		return nil
	}
	parsed.User, parsed.RawQuery = nil, ""
	return parsed
}

func isHTTPURL(endpoint *url.URL) bool {
	return endpoint != nil && endpoint.Host != "" && (endpoint.Scheme == "http" || endpoint.Scheme == "https")
}

func (s *settings) readHTTPEndpoint(r variableReader) error {
	variable, value := r.find("ENDPOINT")
	endpoint := parseEndpoint(cmp.Or(value, defaultHTTPEndpoint))
	if !isHTTPURL(endpoint) {
		return fmt.Errorf("%s is not a URL such as %s: it must begin with http:// or https://", variable, defaultHTTPEndpoint)
	}
	s.address, s.target = endpoint.String(), endpoint.String()
	if isSignalEndpoint := variable == r.signal.ListOTLPVariables("ENDPOINT")[0]; !isSignalEndpoint {
		s.target = endpoint.JoinPath("v1", strings.ToLower(string(r.signal))).String()
	}
	return nil
}

// readGRPCEndpoint takes a URL, host:port, or any other target of gRPC. Without http:// or https://, INSECURE decides on TLS.
func (s *settings) readGRPCEndpoint(r variableReader) error {
	variable, value := r.find("ENDPOINT")
	endpoint := parseEndpoint(cmp.Or(value, defaultGRPCEndpoint))
	if isHTTPURL(endpoint) {
		s.address, s.target, s.isInsecure = endpoint.String(), endpoint.Host, endpoint.Scheme == "http"
		return nil
	}
	isUnixSocket := endpoint != nil && (endpoint.Scheme == "unix" || endpoint.Scheme == "unix-abstract")
	isDNSTarget := endpoint != nil && endpoint.Scheme == "dns"
	if hostAndPort := parseEndpoint("//" + value); !isUnixSocket && !isDNSTarget && (hostAndPort == nil || hostAndPort.Host != value) {
		return fmt.Errorf("%s is neither host:port nor a URL such as %s", variable, defaultGRPCEndpoint)
	}
	insecure := r.readEnum("INSECURE", "true", "false")
	s.address, s.target, s.isInsecure = value, value, insecure == "true" || insecure == "" && isUnixSocket
	return nil
}

// readHeaders quotes no part of the variable in its error, since that holds credentials.
func (r variableReader) readHeaders() (map[string]string, error) {
	variable, list := r.find("HEADERS")
	headers := map[string]string{}
	for index, item := range strings.Split(list, ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		name, encodedValue, hasValue := strings.Cut(item, "=")
		name = strings.TrimSpace(name)
		value, err := url.PathUnescape(strings.TrimSpace(encodedValue))
		if !hasValue || err != nil || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("%s: item %d is not a valid name=value", variable, index+1)
		}
		headers[name] = value
	}
	return headers, nil
}

func (r variableReader) readTLSConfig() (*tls.Config, error) {
	config := new(tls.Config)
	if variable, path := r.find("CERTIFICATE"); path != "" {
		certificates, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", variable, err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("%s: %s holds no PEM certificate", variable, path)
		}
	}
	certificateVariable, certificatePath := r.find("CLIENT_CERTIFICATE")
	keyVariable, keyPath := r.find("CLIENT_KEY")
	if certificatePath != "" && keyPath != "" {
		keyPair, err := tls.LoadX509KeyPair(certificatePath, keyPath)
		if err != nil {
			return nil, fmt.Errorf("%s and %s: %w", certificateVariable, keyVariable, err)
		}
		config.Certificates = []tls.Certificate{keyPair}
	}
	return config, nil
}
