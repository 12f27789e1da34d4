package otel_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"cltap/internal/testenv"
	"cltap/internal/text"
	"cltap/trace"
)

// recordSeveralRequests records a trace that takes about six requests, and returns its spans too.
func recordSeveralRequests(t *testing.T) (string, spanList) {
	t.Helper()
	path := record(t, script(t, "wander=3x6000"))
	return path, spansOf(t, path).whole(t)
}

func TestBusyCollector(t *testing.T) {
	t.Parallel()
	path, expected := recordSeveralRequests(t)
	forEachProtocol(t, func(t *testing.T, c *collector) {
		c.answer = func(n int) reply {
			return map[int]reply{
				1: {status: http.StatusServiceUnavailable},
				3: {status: http.StatusTooManyRequests, retryAfter: time.Second},
				5: {status: http.StatusServiceUnavailable},
				6: {status: http.StatusServiceUnavailable},
			}[n]
		}
		result := export(t, c.start(t).env(), "--format", "otlp", path).Succeeded(t)
		c.received().same(t, expected)
		mentions(t, result.Stderr, "sent "+text.Plural(len(expected), "span"))
		if pause := c.requests[3].Sub(c.requests[2]); pause < time.Second {
			t.Errorf("tried again after %s, against the collector's wish", pause)
		}
	})
}

func TestPartialSuccess(t *testing.T) {
	t.Parallel()
	path, expected := recordSeveralRequests(t)
	forEachProtocol(t, func(t *testing.T, c *collector) {
		c.answer = func(n int) reply { return map[int]reply{2: {rejected: 7, message: "too old"}}[n] }
		result := export(t, c.start(t).env(), "--format", "otlp", path)
		mentions(t, result.Stderr, "rejected 7 spans: too old", "sent "+text.Plural(len(expected)-7, "span"))
		// The specification forbids sending that request again.
		mentions(t, export(t, c.env(), "--format", "otlp", path).Succeeded(t).Stderr, "sent 0 spans", "--resend")
		if got := len(c.received()); got != len(expected)-7 || result.Status != 1 {
			t.Errorf("%d of %d spans arrived: %v", got, len(expected), result)
		}
	})
}

func TestResume(t *testing.T) {
	t.Parallel()
	path, expected := recordSeveralRequests(t)
	for name, fault := range map[string]func(n int) reply{
		"down":    func(n int) reply { return reply{status: min(n/3, 1) * http.StatusServiceUnavailable} },
		"silent":  func(n int) reply { return reply{stall: n >= 3} },
		"refused": func(n int) reply { return map[int]reply{2: {status: http.StatusBadRequest}}[n] },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			forEachProtocol(t, func(t *testing.T, c *collector) {
				c.answer = fault
				result := export(t, c.start(t).env(), "--format", "otlp", "--retry-for", "3s", path)
				mentions(t, result.Stderr, "did not reach", "cltap export --format otlp "+path)
				arrived := len(c.received())
				if !strings.Contains(result.Stderr, "at least") {
					mentions(t, result.Stderr, text.Plural(len(expected)-arrived, "span")+" did not reach")
				}
				if result.Status != 1 || arrived == 0 || arrived >= len(expected) {
					t.Fatalf("%d of %d spans arrived: %v", arrived, len(expected), result)
				}
				c.stop() // A request that cltap gave up on must not be accepted after all.
				c.mu.Lock()
				c.answer = nil
				c.mu.Unlock()
				export(t, c.start(t).env(), "--format", "otlp", path).Succeeded(t)
				c.received().same(t, expected)
			})
		})
	}
}

func TestTimeoutIsRetried(t *testing.T) {
	t.Parallel()
	path := record(t, script(t))
	forEachProtocol(t, func(t *testing.T, c *collector) {
		c.answer = func(n int) reply { return reply{stall: n == 1} }
		export(t, c.start(t).env("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT=1000"), "--format", "otlp", path).Succeeded(t)
		c.await(t, "script")
	})
}

func TestCheckpoints(t *testing.T) {
	t.Parallel()
	path := record(t, script(t))
	c := new(collector).start(t)
	export(t, c.env(), "--format", "otlp", path).Succeeded(t)
	metricRequestCount := len(c.metrics)
	export(t, c.env(), "--format", "otlp", path).Succeeded(t)
	c.received().count(t, "script", 1)
	if metricRequestCount == 0 || len(c.metrics) != metricRequestCount {
		t.Errorf("metrics were sent %d times, and %d times after a second export", metricRequestCount, len(c.metrics))
	}
	checkpoints, _ := filepath.Glob(path + ".*.sent")
	for _, checkpoint := range checkpoints {
		testenv.Write(t, checkpoint, `{"seen": 3, "time": []}`)
	}
	mentions(t, export(t, c.env(), "--format", "otlp", path).Stderr, "damaged", "--resend")
	export(t, c.env(), "--format", "otlp", "--resend", path).Succeeded(t)
	export(t, c.env(), "--format", "otlp", path).Succeeded(t)
	c.received().count(t, "script", 2)
}

func TestHeadersStaySecret(t *testing.T) {
	t.Parallel()
	const token = "Bearer HEADER-SECRET"
	forEachProtocol(t, func(t *testing.T, c *collector) {
		c.answer = func(int) reply { return reply{status: http.StatusUnauthorized, message: "no good: " + token} }
		env := c.start(t).env("OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20HEADER-SECRET")
		result := testenv.Setup{Env: env}.Run(t, run(t, script(t)...)...).Succeeded(t)
		mentions(t, result.Stderr, "did not reach", "no good")
		if got := c.headers.Get("Authorization"); got != token || len(c.requests) != 1 {
			t.Errorf("%d requests, with the header %q", len(c.requests), got)
		}
		written := result.Stderr
		files, _ := filepath.Glob(result.Traces[0] + "*")
		for _, file := range files {
			content, err := os.ReadFile(file)
			testenv.Must(t, err)
			written += string(content)
		}
		if strings.Contains(written, "HEADER-SECRET") {
			t.Errorf("the header is in the trace, a checkpoint or the log:\n%s", result.Stderr)
		}
	})
}

func TestTLSAndCompression(t *testing.T) {
	t.Parallel()
	path := record(t, script(t))
	certificateServer := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	certificateServer.Close()
	pair := certificateServer.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	testenv.Must(t, err)
	write := func(kind string, der []byte) string {
		return testenv.Write(t, filepath.Join(t.TempDir(), "file.pem"), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	certificate, keyFile := write("CERTIFICATE", pair.Certificate[0]), write("PRIVATE KEY", key)
	forEachProtocol(t, func(t *testing.T, c *collector) {
		c.tls = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert}
		mentions(t, export(t, c.start(t).env(), "--format", "otlp", "--retry-for", "2s", path).Stderr, "did not reach", "certificate")
		export(t, c.env("OTEL_EXPORTER_OTLP_CERTIFICATE="+certificate, "OTEL_EXPORTER_OTLP_COMPRESSION=gzip",
			"OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE="+certificate, "OTEL_EXPORTER_OTLP_CLIENT_KEY="+keyFile), "--format", "otlp", path).Succeeded(t)
		c.received().same(t, spansOf(t, path))
		if c.protocol != "grpc" && c.headers.Get("Content-Encoding") != "gzip" {
			t.Error("the request was not compressed")
		}
	})
}

func TestBackEndWithoutMetrics(t *testing.T) {
	t.Parallel()
	path := record(t, script(t))
	forEachProtocol(t, func(t *testing.T, c *collector) {
		c.noMetrics = true
		mentions(t, export(t, c.start(t).env(), "--format", "otlp", path).Succeeded(t).Stderr, "takes no metrics")
		if result := export(t, c.env("OTEL_METRICS_EXPORTER=otlp"), "--format", "otlp", path); result.Status != 1 {
			t.Errorf("metrics that were asked for are lost without an error: %v", result)
		}
	})
}

func TestSignInPageIsNoDelivery(t *testing.T) {
	t.Parallel()
	path, c := record(t, script(t)), new(collector)
	var statusCode atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch code := int(statusCode.Load()); {
		case strings.HasPrefix(r.URL.Path, "/moved/"):
			http.StripPrefix("/moved", c).ServeHTTP(w, r)
		case code == http.StatusOK, r.URL.Path == "/login":
			_, _ = io.WriteString(w, "<html>Sign in</html>")
		case code == http.StatusPermanentRedirect:
			http.Redirect(w, r, "/moved"+r.URL.Path, code)
		default:
			http.Redirect(w, r, "/login", code)
		}
	}))
	defer proxy.Close()
	env := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + proxy.URL}
	for _, code := range []int32{http.StatusFound, http.StatusTemporaryRedirect, http.StatusOK} {
		statusCode.Store(code)
		result := export(t, env, "--format", "otlp", path)
		mentions(t, result.Stderr, "spans did not reach", "metrics did not reach")
		if checkpoints, _ := filepath.Glob(path + "*.sent"); result.Status != 1 || len(checkpoints) > 0 {
			t.Errorf("status %d leaves the checkpoints %q: %v", code, checkpoints, result)
		}
	}
	statusCode.Store(http.StatusPermanentRedirect)
	export(t, env, "--format", "otlp", path).Succeeded(t)
	c.received().same(t, spansOf(t, path))
}

func TestGRPCEndpointWithoutScheme(t *testing.T) {
	t.Parallel()
	path, c := record(t, script(t)), (&collector{protocol: "grpc"}).start(t)
	env := c.env("OTEL_EXPORTER_OTLP_ENDPOINT="+c.address, "OTEL_EXPORTER_OTLP_INSECURE=True")
	mentions(t, export(t, env, "--format", "otlp", path).Succeeded(t).Stderr, "sent the metrics")
	c.received().same(t, spansOf(t, path))
}

func startRefusingCollector(t *testing.T) *collector {
	return (&collector{answer: func(int) reply { return reply{status: http.StatusUnauthorized} }}).start(t)
}

func TestSuggestedCommandSendsTheRest(t *testing.T) {
	t.Parallel()
	directory := filepath.Join(t.TempDir(), "it's $(false); \t\"x\"")
	result := testenv.Setup{Env: startRefusingCollector(t).env("CLTAP_DIR=" + directory)}.Run(t, run(t, script(t)...)...)
	_, command, _ := strings.Cut(result.Stderr, "To send the rest: ")
	c := new(collector).start(t)
	env := c.env("PATH=" + filepath.Dir(testenv.Cltap(t)))
	testenv.Setup{Env: env}.Run(t, "bash", "-c", command).Succeeded(t)
	c.received().only(t, "script")
}

func TestExportKeepsTheNewestRun(t *testing.T) {
	t.Parallel()
	setup := testenv.Setup{Env: []string{"CLTAP_DIR", "XDG_STATE_HOME=" + t.TempDir()}}
	_, olderTrace, _ := strings.Cut(setup.Run(t, run(t, script(t)...)...).Succeeded(t).Stderr, "the trace is ")
	setup.Run(t, run(t, script(t, "calls=1")...)...).Succeeded(t)
	export(t, new(collector).start(t).env(), "--format", "otlp", strings.TrimSpace(olderTrace)).Succeeded(t)
	mentions(t, setup.Run(t, testenv.Reader(t), "show").Succeeded(t).Stdout, "clRetainContext")
}

func TestPruningReportsUndeliveredSpans(t *testing.T) {
	t.Parallel()
	for name, prune := range map[string]func(env []string) testenv.Result{
		"run": func(env []string) testenv.Result { return testenv.Setup{Env: env}.Run(t, run(t, script(t)...)...) },
		"bare": func(env []string) testenv.Result {
			return testenv.Setup{Attach: testenv.Beside, Env: env}.Run(t, script(t)...)
		},
	} {
		stateDirectory := t.TempDir()
		env := []string{"CLTAP_DIR", "XDG_STATE_HOME=" + stateDirectory}
		recordRun := func(c *collector) string {
			setup := testenv.Setup{Env: c.env(append(env, "CLTAP_SAVE_PROGRAMS=1")...)}
			_, rest, _ := strings.Cut(setup.Run(t, run(t, script(t)...)...).Stderr, "the trace is ")
			path, _, _ := strings.Cut(rest, "\n")
			return filepath.Dir(path)
		}
		refusing, accepting := startRefusingCollector(t), new(collector).start(t)
		undelivered, delivered, resent, newest := recordRun(refusing), recordRun(accepting), recordRun(refusing), recordRun(accepting)
		export(t, accepting.env(), "--format", "otlp", resent).Succeeded(t)

		result := prune(append(env, "CLTAP_FOLDER_LIMIT=1")).Succeeded(t)
		mentions(t, result.Stderr, "removed "+undelivered+" with undelivered spans")
		if strings.Count(result.Stderr, "undelivered") != 1 {
			t.Errorf("%s reports delivered spans too: %v", name, result)
		}
		for _, directory := range []string{undelivered, delivered, resent, newest} {
			if _, err := os.Stat(directory); (err == nil) != (directory == newest) {
				t.Errorf("%s: %s: %v", name, directory, err)
			}
		}
	}
}

func TestRootLeavesNoCheckpointOfItsOwnBesideAnotherUsersTrace(t *testing.T) {
	t.Parallel()
	const user = 54001
	for _, isInHome := range []bool{false, true} {
		directory := t.TempDir()
		path, err := trace.Create(directory, trace.Process{Name: "app", Start: 1e18})
		testenv.Must(t, errors.Join(err, os.Chown(path, user, user), os.Chown(directory, user, user))) // This needs root.
		env := new(collector).start(t).env()
		if isInHome {
			env = append(env, "HOME="+directory)
		}
		result := export(t, env, "--format", "otlp", path).Succeeded(t)
		checkpoints, _ := filepath.Glob(path + ".*")
		if isInHome != (len(checkpoints) == 0) || isInHome != strings.Contains(result.Stderr, "another user's HOME") {
			t.Errorf("with isInHome %v, root created %q: %v", isInHome, checkpoints, result)
		}
		for _, checkpoint := range checkpoints {
			var status syscall.Stat_t
			if err := syscall.Stat(checkpoint, &status); err != nil || status.Uid != user {
				t.Errorf("%s belongs to user %d: %v", checkpoint, status.Uid, err)
			}
		}
	}
}
