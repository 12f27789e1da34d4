package otlp

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"

	"cltap/internal/config"
	"cltap/internal/otelenv"
)

// connectParams keeps gRPC from waiting two minutes before it tries a restarted collector again.
var connectParams = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: initialRetryDelay, Multiplier: 1.6, Jitter: 0.2, MaxDelay: maxRetryDelay},
	MinConnectTimeout: 20 * time.Second,
}

// setUpGRPC is setUpHTTP for gRPC.
func (c *Client) setUpGRPC(ctx context.Context, signal otelenv.Signal) error {
	transportCredentials := credentials.NewTLS(c.tlsConfig)
	if c.isInsecure {
		transportCredentials = insecure.NewCredentials()
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transportCredentials), grpc.WithConnectParams(connectParams),
		grpc.WithUnaryInterceptor(checkGRPCResponse), grpc.WithUserAgent("cltap/" + config.Version),
	}
	if c.usesGzip {
		options = append(options, grpc.WithDefaultCallOptions(grpc.UseCompressor(gzip.Name)))
	}
	connection, err := grpc.NewClient(c.target, options...)
	if err != nil {
		return err
	}
	c.closeConnections = func() { connection.Close() }
	if signal == otelenv.Metrics {
		c.metrics, err = otlpmetricgrpc.New(ctx,
			otlpmetricgrpc.WithGRPCConn(connection), otlpmetricgrpc.WithHeaders(c.headers),
			otlpmetricgrpc.WithTimeout(c.requestTimeout), otlpmetricgrpc.WithRetry(otlpmetricgrpc.RetryConfig{}))
		return err
	}
	c.spans = otlptracegrpc.NewClient(
		otlptracegrpc.WithGRPCConn(connection), otlptracegrpc.WithHeaders(c.headers),
		otlptracegrpc.WithTimeout(c.requestTimeout), otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig{}))
	return c.spans.Start(ctx)
}

// checkGRPCResponse is an interceptor that turns all but a complete success into a *Refusal or a *transientError.
func checkGRPCResponse(ctx context.Context, method string, request, response any, connection *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	err := invoke(ctx, method, request, response, connection, options...)
	if err == nil {
		return checkPartialSuccess(response)
	}
	failure := status.Convert(err)
	message := failure.Code().String() + ": " + failure.Message()
	var retryInfo *errdetails.RetryInfo
	for _, detail := range failure.Details() {
		if info, isRetryInfo := detail.(*errdetails.RetryInfo); isRetryInfo {
			retryInfo = info
		}
	}
	if isRetryable(failure.Code(), retryInfo != nil) {
		return &transientError{message, retryInfo.GetRetryDelay().AsDuration()}
	}
	return &Refusal{Unsupported: failure.Code() == codes.Unimplemented, message: message}
}

// isRetryable follows the table in the OTLP specification.
func isRetryable(code codes.Code, hasRetryInfo bool) bool {
	switch code {
	case codes.Canceled, codes.DeadlineExceeded, codes.Aborted, codes.OutOfRange, codes.Unavailable, codes.DataLoss:
		return true
	}
	return code == codes.ResourceExhausted && hasRetryInfo
}
