// Package otel_test runs traced programs and checks what reaches a collector on loopback.
package otel_test

import (
	"cmp"
	"compress/gzip"
	"context"
	"crypto/tls"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"cltap/internal/testenv"
)

var protocols = []string{"http/protobuf", "grpc"}

// TestMain lets more tests run at once than there are cores, as most of their time is spent waiting.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	m.Run()
}

// reply is the collector's answer to a request with spans. The zero value accepts it.
type reply struct {
	status     int // as in HTTP
	retryAfter time.Duration
	rejected   int64
	message    string
	stall      bool // say nothing until the client goes away
}

// collector is an OTLP receiver that decodes with the Collector's own pdata.
type collector struct {
	protocol string
	// Set these before start.
	answer    func(request int) reply
	noMetrics bool
	brief     bool // keep no attributes
	tls       *tls.Config

	address string
	stop    func()

	mu       sync.Mutex
	spans    []span
	metrics  []pmetric.Metrics
	requests []time.Time
	headers  http.Header
	bodies   []byte // of the HTTP requests, unless brief is set
}

func (c *collector) start(t *testing.T) *collector {
	t.Helper()
	if c.address == "" {
		c.address = "127.0.0.1:0"
	}
	listener, err := net.Listen("tcp", c.address)
	testenv.Must(t, err)
	c.address = listener.Addr().String()
	if c.protocol == "grpc" {
		var options []grpc.ServerOption
		if c.tls != nil {
			options = append(options, grpc.Creds(credentials.NewTLS(c.tls)))
		}
		server := grpc.NewServer(options...)
		ptraceotlp.RegisterGRPCServer(server, &grpcSpans{c: c})
		if !c.noMetrics {
			pmetricotlp.RegisterGRPCServer(server, &grpcMetrics{c: c})
		}
		go func() { _ = server.Serve(listener) }()
		c.stop = server.GracefulStop
		t.Cleanup(server.Stop)
		return c
	}
	if c.tls != nil {
		listener = tls.NewListener(listener, c.tls)
	}
	server := &http.Server{Handler: c, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(listener) }()
	c.stop = func() { _ = server.Shutdown(context.Background()) }
	t.Cleanup(func() { server.Close() })
	return c
}

// env points cltap at the collector.
func (c *collector) env(more ...string) []string {
	scheme := "http://"
	if c.tls != nil {
		scheme = "https://"
	}
	return append([]string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + scheme + c.address, "OTEL_EXPORTER_OTLP_PROTOCOL=" + cmp.Or(c.protocol, protocols[0])}, more...)
}

func (c *collector) take(ctx context.Context, headers http.Header, traces ptrace.Traces) (r reply) {
	c.mu.Lock()
	c.requests, c.headers = append(c.requests, time.Now()), headers
	if c.answer != nil {
		r = c.answer(len(c.requests))
	}
	if r.status == 0 && !r.stall {
		c.spans = append(c.spans, fromPdata(traces, c.brief)[r.rejected:]...)
	}
	c.mu.Unlock()
	if r.stall {
		<-ctx.Done()
		r.status = http.StatusServiceUnavailable
	}
	return r
}

func (c *collector) takeMetrics(metrics pmetric.Metrics) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.metrics = append(c.metrics, metrics)
}

func (r reply) accepted() ptraceotlp.ExportResponse {
	response := ptraceotlp.NewExportResponse()
	response.PartialSuccess().SetRejectedSpans(r.rejected)
	response.PartialSuccess().SetErrorMessage(r.message)
	return response
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body io.Reader = r.Body
	var err error
	if r.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
	}
	data, _ := io.ReadAll(body)
	if !c.brief {
		c.mu.Lock()
		c.bodies = append(c.bodies, data...)
		c.mu.Unlock()
	}
	traces, metrics := ptraceotlp.NewExportRequest(), pmetricotlp.NewExportRequest()
	switch {
	case r.URL.Path == "/v1/metrics" && !c.noMetrics:
		if err = metrics.UnmarshalProto(data); err == nil {
			c.takeMetrics(metrics.Metrics())
			return
		}
	case r.URL.Path != "/v1/traces":
		http.NotFound(w, r)
		return
	case r.Header.Get("Content-Type") == "application/json":
		err = traces.UnmarshalJSON(data)
	default:
		err = traces.UnmarshalProto(data)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	answer := c.take(r.Context(), r.Header, traces.Traces())
	if answer.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(answer.retryAfter.Seconds())))
	}
	if answer.status != 0 {
		data, _ = proto.Marshal(status.New(codes.Unknown, answer.message).Proto())
		w.Header().Set("Content-Type", "application/x-protobuf")
		w.WriteHeader(answer.status)
		_, _ = w.Write(data)
		return
	}
	data, _ = answer.accepted().MarshalProto()
	w.Header().Set("Content-Type", "application/x-protobuf")
	_, _ = w.Write(data)
}

type grpcSpans struct {
	ptraceotlp.UnimplementedGRPCServer
	c *collector
}

func (s *grpcSpans) Export(ctx context.Context, request ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	headers := http.Header{}
	incoming, _ := metadata.FromIncomingContext(ctx)
	for name, values := range incoming {
		headers.Set(name, strings.Join(values, ","))
	}
	answer := s.c.take(ctx, headers, request.Traces())
	failure := status.New(map[int]codes.Code{
		http.StatusBadRequest:         codes.InvalidArgument,
		http.StatusUnauthorized:       codes.Unauthenticated,
		http.StatusTooManyRequests:    codes.ResourceExhausted,
		http.StatusServiceUnavailable: codes.Unavailable,
	}[answer.status], answer.message)
	if answer.retryAfter > 0 {
		failure, _ = failure.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(answer.retryAfter)})
	}
	return answer.accepted(), failure.Err()
}

type grpcMetrics struct {
	pmetricotlp.UnimplementedGRPCServer
	c *collector
}

func (s *grpcMetrics) Export(_ context.Context, request pmetricotlp.ExportRequest) (pmetricotlp.ExportResponse, error) {
	s.c.takeMetrics(request.Metrics())
	return pmetricotlp.NewExportResponse(), nil
}

func (c *collector) received() spanList {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.spans)
}

// await returns what has arrived once it includes a span of that name.
func (c *collector) await(t *testing.T, name string) spanList {
	t.Helper()
	checked := 0
	waitUntil(t, "a span named "+name, func() bool {
		fresh := c.received()[checked:]
		checked += len(fresh)
		return len(fresh.named(name)) > 0
	})
	return c.received()
}

// waitUntil polls a condition. Its timeout only ends a hang.
func waitUntil(t *testing.T, what string, isDone func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !isDone(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func forEachProtocol(t *testing.T, test func(t *testing.T, c *collector)) {
	for _, protocol := range protocols {
		t.Run(strings.Split(protocol, "/")[0], func(t *testing.T) {
			t.Parallel()
			test(t, &collector{protocol: protocol})
		})
	}
}
