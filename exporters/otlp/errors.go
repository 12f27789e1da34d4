package otlp

import (
	"crypto/tls"
	"errors"
	"net/url"
	"strings"
	"time"

	collectormetrics "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	collectortrace "go.opentelemetry.io/proto/otlp/collector/trace/v1"

	"cltap/exporters/spans"
)

// maxMessageLength is the most characters of a collector's text in an error.
const maxMessageLength = 300

// Refusal is a response after which a request, or part of it, must not be retried.
type Refusal struct {
	// Partial marks a request that was accepted, but for Rejected of its items.
	Partial  bool
	Rejected uint64
	// Unsupported marks a collector that does not take this signal at all.
	Unsupported bool
	message     string
}

func (r *Refusal) Error() string { return r.message }

// transientError is a failure after which a request is retried.
type transientError struct {
	message    string
	retryAfter time.Duration // the least delay that the collector asks for
}

func (e *transientError) Error() string { return e.message }

// checkPartialSuccess returns a *Refusal if an export response rejects items or carries a warning.
func checkPartialSuccess(response any) error {
	var rejectedCount int64
	var message string
	switch r := response.(type) {
	case *collectortrace.ExportTraceServiceResponse:
		rejectedCount, message = r.GetPartialSuccess().GetRejectedSpans(), r.GetPartialSuccess().GetErrorMessage()
	case *collectormetrics.ExportMetricsServiceResponse:
		rejectedCount, message = r.GetPartialSuccess().GetRejectedDataPoints(), r.GetPartialSuccess().GetErrorMessage()
	}
	if rejectedCount <= 0 && message == "" {
		return nil
	}
	return &Refusal{Partial: true, Rejected: uint64(max(rejectedCount, 0)), message: message}
}

// classifyError turns an error of an official exporter into a *Refusal or a *transientError with a printable message.
// Those that come from a response were made by checkingTransport or checkGRPCResponse.
func (s settings) classifyError(err error) error {
	if refusal, isRefusal := errors.AsType[*Refusal](err); isRefusal {
		refusal.message = s.sanitize(refusal.message)
		return refusal
	}
	if transient, isTransient := errors.AsType[*transientError](err); isTransient {
		return &transientError{s.sanitize(transient.message), transient.retryAfter}
	}
	if _, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err); !isUntrusted {
		if networkError, isNetworkError := errors.AsType[*url.Error](err); isNetworkError {
			return &transientError{message: s.sanitize(networkError.Err.Error())}
		}
	}
	return &Refusal{message: s.sanitize(err.Error())}
}

// sanitize makes one short line of a collector's text, without the values of the request's headers.
func (s settings) sanitize(message string) string {
	const minSecretLength = 6 // A shorter value would match by chance.
	for _, value := range s.headers {
		for secret := range strings.FieldsSeq(value) {
			if len(secret) >= minSecretLength {
				message = strings.ReplaceAll(message, secret, "[hidden]")
			}
		}
	}
	message = strings.ToValidUTF8(strings.Join(strings.Fields(message), " "), "\uFFFD")
	if truncated := spans.Clean(message, maxMessageLength); truncated != message {
		return truncated + "…"
	}
	return message
}
