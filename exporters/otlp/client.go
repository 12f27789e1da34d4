// Package otlp sends spans and metrics to a collector. The official exporters encode the requests. This package
// checks the responses, and adds what makes the trace file a queue: retrying for as long as the program runs, and
// a checkpoint of what was accepted.
package otlp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"cltap/internal/otelenv"
)

const (
	initialRetryDelay = 100 * time.Millisecond
	maxRetryDelay     = 3 * time.Second
	// retryWarningDelay is how long a request fails before the user is told.
	retryWarningDelay = 500 * time.Millisecond
)

// disableLibraryLog stops the official exporters from repeating what readSettings reports of the variables.
var disableLibraryLog = sync.OnceFunc(func() { otel.SetLogger(logr.Discard()) })

// RetryPolicy says how long a Client retries.
type RetryPolicy struct {
	// Draining is closed once somebody waits for the export to end. Until then a Client retries without limit.
	Draining <-chan struct{}
	// Timeout is how long it may then go without a response. A longer OTLP timeout extends it.
	Timeout time.Duration
	// Warn, which may be called from any goroutine, is told of ignored variables, and the first time that a request
	// keeps failing.
	Warn func(message string)
}

// Client sends one signal to one collector. Goroutines may share it.
type Client struct {
	settings
	retryPolicy      RetryPolicy
	spans            otlptrace.Client
	metrics          sdkmetric.Exporter
	closeConnections func()
	ctx              context.Context // ends when the client stops retrying
	cancel           context.CancelCauseFunc
	warnOnce         sync.Once

	mu                  sync.Mutex
	pendingRequestCount int
	waitStartTime       time.Time // when the wait for a response began
	lastError           error     // of the last attempt
}

// NewClient sets a client up from the environment. It does not connect yet.
func NewClient(ctx context.Context, signal otelenv.Signal, retryPolicy RetryPolicy) (*Client, error) {
	disableLibraryLog()
	s, err := readSettings(variableReader{signal, os.Getenv, retryPolicy.Warn})
	if err != nil {
		return nil, err
	}
	c := &Client{settings: s, retryPolicy: retryPolicy}
	setUp := c.setUpHTTP
	if s.protocol == protocolGRPC {
		setUp = c.setUpGRPC
	}
	if err := setUp(ctx, signal); err != nil {
		return nil, err
	}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	go c.enforceRetryTimeout()
	return c, nil
}

// Address is the collector's endpoint, without credentials.
func (c *Client) Address() string { return c.address }

// Close cancels the pending requests and closes the connections.
func (c *Client) Close() {
	c.cancel(nil)
	if c.spans != nil {
		_ = c.spans.Stop(c.ctx) // it only reports that the context has ended
	} else {
		_ = c.metrics.Shutdown(c.ctx)
	}
	c.closeConnections()
}

// enforceRetryTimeout cancels the client when it is draining and the collector has not responded in time.
func (c *Client) enforceRetryTimeout() {
	select {
	case <-c.ctx.Done():
		return
	case <-c.retryPolicy.Draining:
	}
	timeout := c.retryPolicy.Timeout
	if c.isTimeoutSet {
		timeout = max(timeout, c.requestTimeout)
	}
	for remaining := timeout; remaining > 0; {
		select {
		case <-c.ctx.Done():
			return
		case <-time.After(remaining):
		}
		c.mu.Lock()
		if remaining = timeout; c.pendingRequestCount > 0 {
			remaining -= time.Since(c.waitStartTime)
		}
		c.mu.Unlock()
	}
	c.cancel(fmt.Errorf("gave up after %s", timeout))
}

// sendWithRetries repeats send until it has a final response. The error is a *Refusal, or says why the client was cancelled.
func (c *Client) sendWithRetries(send func(context.Context) error) error {
	c.mu.Lock()
	if c.pendingRequestCount++; c.pendingRequestCount == 1 {
		c.waitStartTime = time.Now()
	}
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		c.pendingRequestCount, c.waitStartTime = c.pendingRequestCount-1, time.Now()
		c.mu.Unlock()
	}()

	startTime := time.Now()
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval = initialRetryDelay, maxRetryDelay
	for c.ctx.Err() == nil {
		err := send(c.ctx)
		if err == nil {
			c.setLastError(nil)
			return nil
		}
		if c.ctx.Err() != nil {
			break
		}
		err = c.classifyError(err)
		transient, isTransient := errors.AsType[*transientError](err)
		if !isTransient {
			return err
		}
		c.setLastError(transient)
		if time.Since(startTime) > retryWarningDelay {
			c.warnOnce.Do(func() { c.retryPolicy.Warn(fmt.Sprintf("still trying to reach %s: %s", c.address, transient)) })
		}
		select {
		case <-c.ctx.Done():
		case <-time.After(max(delays.NextBackOff(), transient.retryAfter)):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastError == nil {
		return fmt.Errorf("%w with no answer", context.Cause(c.ctx))
	}
	return fmt.Errorf("%w: %w", context.Cause(c.ctx), c.lastError)
}

func (c *Client) setLastError(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastError = err
}

// SendMetrics delivers one collection. The error is a *Refusal, or says why the client was cancelled.
func (c *Client) SendMetrics(data *metricdata.ResourceMetrics) error {
	return c.sendWithRetries(func(ctx context.Context) error { return c.metrics.Export(ctx, data) })
}
