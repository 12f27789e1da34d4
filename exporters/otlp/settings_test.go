package otlp

import (
	"fmt"
	"strings"
	"testing"

	"cltap/internal/otelenv"
)

// readTestSettings takes variables without their prefix, separated by semicolons.
func readTestSettings(variables string) (s settings, warnings []string, err error) {
	env := map[string]string{}
	for variable := range strings.SplitSeq(variables, ";") {
		name, value, _ := strings.Cut(variable, "=")
		env["OTEL_EXPORTER_OTLP_"+name] = value
	}
	s, err = readSettings(variableReader{
		signal: otelenv.Traces,
		getenv: func(name string) string { return env[name] },
		warn:   func(message string) { warnings = append(warnings, message) },
	})
	return s, warnings, err
}

func TestEndpointsBecomeTargets(t *testing.T) {
	for variables, expected := range map[string]string{
		"":                                    "http://localhost:4318/v1/traces false",
		"ENDPOINT=https://u:p@c.test/otlp/?q": "https://c.test/otlp/v1/traces false",
		"ENDPOINT=http://a.test;TRACES_ENDPOINT=http://b.test/x": "http://b.test/x false",
		"PROTOCOL=GRPC": "localhost:4317 true",
		"PROTOCOL=grpc;ENDPOINT=https://c.test:1;INSECURE=true":   "c.test:1 false",
		"PROTOCOL=grpc;ENDPOINT=c.test:1":                         "c.test:1 false",
		"PROTOCOL=grpc;ENDPOINT=127.0.0.1:1;INSECURE=TRUE":        "127.0.0.1:1 true",
		"PROTOCOL=grpc;ENDPOINT=[::1]:1;TRACES_INSECURE=true":     "[::1]:1 true",
		"PROTOCOL=grpc;ENDPOINT=dns:///c.test:1":                  "dns:///c.test:1 false",
		"PROTOCOL=grpc;ENDPOINT=unix:///collector.sock":           "unix:///collector.sock true",
		"PROTOCOL=grpc;TRACES_PROTOCOL=thrift;ENDPOINT=c.test:1 ": "c.test:1 false",
	} {
		s, _, err := readTestSettings(variables)
		if actual := fmt.Sprint(s.target, " ", s.isInsecure); err != nil || actual != expected {
			t.Errorf("%s gives %s, expected %s: %v", variables, actual, expected, err)
		}
	}
}

func TestInvalidEnumsAndNumbersAreIgnored(t *testing.T) {
	s, warnings, err := readTestSettings("PROTOCOL=thrift;TRACES_COMPRESSION=zstd;COMPRESSION=GZip;TIMEOUT=5s;HEADERS=a=b%20c,")
	if err != nil || len(warnings) != 3 || s.protocol != protocolProtobuf || !s.usesGzip ||
		s.requestTimeout != defaultRequestTimeout || s.headers["a"] != "b c" {
		t.Errorf("got %+v with %q: %v", s, warnings, err)
	}
}

func TestErrorsQuoteNoCredentials(t *testing.T) {
	for _, variables := range []string{
		"ENDPOINT=user:SECRET@c.test", "PROTOCOL=grpc;ENDPOINT=user:SECRET@c.test:1", "HEADERS=Authorization: SECRET",
		"HEADERS=a=SECRET%zz", "HEADERS=a=SECRET%0A",
	} {
		if _, _, err := readTestSettings(variables); err == nil || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s gives the error %v", variables, err)
		}
	}
}
