//go:build jaeger

package otel_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cltap/internal/testenv"
	"cltap/trace"
	"cltap/trace/tracetest"
)

// cluster is the shipped Collector configuration and alert rules, on real servers.
type cluster struct {
	jaeger                              jaegerServer
	prometheusAddress, collectorAddress string
}

func startCluster(t *testing.T) cluster {
	shippedDirectory := filepath.Join(testenv.Root(t), "packaging/cluster")
	collectorProgram := buildTool(t, "collector")
	c := cluster{jaeger: startJaeger(t)}
	addresses := reserveAddresses(t, 3)
	c.prometheusAddress, c.collectorAddress = addresses[0], addresses[1]

	config := fmt.Sprintf("{global: {evaluation_interval: 1s}, rule_files: [%q]}", shippedDirectory+"/alerts.yaml")
	startServer(t, addresses[:1], nil, filepath.Join(testenv.Cltap(t), "../../prometheus/bin/prometheus"),
		"--config.file", testenv.Write(t, t.TempDir()+"/prometheus.yaml", config), "--log.level=warn",
		"--web.listen-address", c.prometheusAddress, "--web.enable-remote-write-receiver", "--enable-feature=exemplar-storage")
	waitUntil(t, "Prometheus to be ready", func() bool {
		response, err := http.Get("http://" + c.prometheusAddress + "/-/ready")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	startServer(t, addresses[1:], []string{
		"COLLECTOR_HTTP_ADDRESS=" + addresses[1],
		"COLLECTOR_GRPC_ADDRESS=" + addresses[2],
		"COLLECTOR_QUEUE_DIRECTORY=" + t.TempDir() + "/queue",
		"TRACES_ENDPOINT=http://" + c.jaeger.httpAddress,
		"METRICS_ENDPOINT=http://" + c.prometheusAddress + "/api/v1/write",
	}, collectorProgram, "--config", shippedDirectory+"/collector.yaml",
		"--set", "service.telemetry.metrics.level=none", "--set", "service.telemetry.logs.level=warn")
	return c
}

func (c cluster) getEnvironment(service string, more ...string) []string {
	return append(more, "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+c.collectorAddress, "OTEL_SERVICE_NAME="+service)
}

type prometheusSample struct {
	Metric map[string]string
	Value  [2]any // the time, and the value as a string
}

func (c cluster) querySamples(t *testing.T, expression string) []prometheusSample {
	t.Helper()
	var response struct {
		Error string
		Data  struct{ Result []prometheusSample }
	}
	fetchJSON(t, "http://"+c.prometheusAddress+"/api/v1/query?query="+url.QueryEscape(expression), &response)
	if response.Error != "" {
		t.Fatalf("%s: %s", expression, response.Error)
	}
	return response.Data.Result
}

// waitForSample returns once the expression has a result.
func (c cluster) waitForSample(t *testing.T, expression string) {
	t.Helper()
	waitUntil(t, expression, func() bool {
		time.Sleep(200 * time.Millisecond)
		return len(c.querySamples(t, expression)) > 0
	})
}

// listFiredAlerts returns "JOB ALERT" for each alert that has fired at any time.
func (c cluster) listFiredAlerts(t *testing.T) (fired []string) {
	for _, sample := range c.querySamples(t, "count by (job, alertname) (count_over_time(ALERTS[1h]))") {
		fired = append(fired, sample.Metric["job"]+" "+sample.Metric["alertname"])
	}
	slices.Sort(fired)
	return fired
}

func (c cluster) listSummaries(t *testing.T) (summaries string) {
	var response struct {
		Data struct {
			Alerts []struct{ Annotations struct{ Summary string } }
		}
	}
	fetchJSON(t, "http://"+c.prometheusAddress+"/api/v1/alerts", &response)
	for _, alert := range response.Data.Alerts {
		summaries += alert.Annotations.Summary + "\n"
	}
	return summaries
}

// assertExemplarsLeadToSpans checks every exemplar of one series of the service "healthy".
func (c cluster) assertExemplarsLeadToSpans(t *testing.T, metric, label, spanName string) {
	var response struct {
		Data []struct {
			Exemplars []struct {
				Labels map[string]string
				Value  string
			}
		}
	}
	selector := fmt.Sprintf(`%s{job="healthy",%s=%q}`, metric, label, spanName)
	waitUntil(t, "an exemplar of "+selector, func() bool {
		fetchJSON(t, "http://"+c.prometheusAddress+"/api/v1/query_exemplars?query="+url.QueryEscape(selector), &response)
		return len(response.Data) > 0
	})
	spansByID := map[string]span{}
	for _, series := range response.Data {
		for _, exemplar := range series.Exemplars {
			traceID, spanID := exemplar.Labels["trace_id"], exemplar.Labels["span_id"]
			waitUntil(t, "span "+spanID+" in Jaeger", func() bool {
				if _, isFetched := spansByID[spanID]; !isFetched {
					for _, s := range c.jaeger.fetchSpans(t, "healthy", "/api/traces/"+traceID) {
						spansByID[s.id] = s
					}
				}
				return spansByID[spanID].id != ""
			})
			seconds, err := strconv.ParseFloat(exemplar.Value, 64)
			testenv.Must(t, err)
			if s := spansByID[spanID]; s.name != spanName || math.Abs(float64(s.end-s.start)-seconds*1e6) > 1 {
				t.Errorf("an exemplar of %s has %v s, and its span is %s of %d µs", selector, seconds, s.name, s.end-s.start)
			}
		}
	}
}

// exportHistory sends the metrics of a process that has run for 50 minutes, at the default interval. Each minute it
// holds a random number of temporary buffers, and keeps getKeptCount(minute) more buffers of 1 MiB.
func (c cluster) exportHistory(t *testing.T, service string, getKeptCount func(minute int) int) {
	const minuteCount = 50
	writer, random := tracetest.NewWriter(), rand.New(rand.NewPCG(1, 2))
	startTime := time.Now().Add(-minuteCount * time.Minute).UnixNano()
	startTime -= (startTime - tracetest.Start) % int64(time.Minute)
	writer.Now = startTime
	thread := writer.NewThread()
	var temporaryBuffers []trace.Object
	for minute := range minuteCount {
		writer.Now = startTime + int64(minute)*int64(time.Minute) + int64(time.Second)
		for _, buffer := range temporaryBuffers {
			thread.Release(buffer)
		}
		temporaryBuffers = nil
		for range 1 + random.IntN(30) {
			temporaryBuffers = append(temporaryBuffers, thread.CreateBuffer(1<<20))
		}
		for range getKeptCount(minute) {
			thread.CreateBuffer(1 << 20)
		}
	}
	export(t, c.getEnvironment(service, "OTEL_TRACES_EXPORTER=none"), "--format", "otlp", writer.WriteFile(t)).Succeeded(t)
}

func TestCluster(t *testing.T) {
	c := startCluster(t)
	const failedRequestCount = "4000"
	service, repeat := compileService(t), func(step string) []string {
		return append(slices.Repeat([]string{step}, 12), "await=stop")
	}
	commands := map[string][]string{
		"healthy": {service, "healthy", "1000000"},
		"drain":   {service, "drain", "10"},
		"hang":    {service, "hang", "10"},
		"leak":    {service, "leak", "1000000"},
		"fail":    {service, "fail", failedRequestCount},
		// These fail in one burst, which is the first and only increase of their counters.
		"burst":  script(t, repeat("fail")...),
		"cancel": script(t, repeat("doomed")...),
	}
	processes := map[string]*testenv.Process{}
	for name, argv := range commands {
		environment := c.getEnvironment(name, "OTEL_METRIC_EXPORT_INTERVAL=1000")
		if name == "drain" {
			environment = append(environment, "CLTAP_DEVICE_TIME=all")
		}
		processes[name] = start(t, testenv.Setup{Attach: testenv.Beside, Env: environment}, argv)
	}
	c.exportHistory(t, "slow-leak", func(int) int { return 8 })
	c.exportHistory(t, "step", func(minute int) int { return map[int]int{0: 500, 28: 6000}[minute] })

	expectedAlerts := []string{
		"burst OpenCLErrorBurst", "cancel OpenCLCommandErrorBurst", "fail OpenCLErrorBurst", "hang OpenCLCallHung",
		"leak OpenCLObjectLeak", "slow-leak OpenCLMemoryLeak", "slow-leak OpenCLObjectLeak",
	}
	for _, expected := range expectedAlerts {
		job, alert, _ := strings.Cut(expected, " ")
		c.waitForSample(t, fmt.Sprintf(`count_over_time(ALERTS{job=%q,alertname=%q,alertstate="firing"}[1h])`, job, alert))
	}
	summaries := c.listSummaries(t)
	t.Log(summaries)
	mentions(t, summaries, fmt.Sprintf("hang (pid %d on ", processes["hang"].Process.Pid), "has been in clFinish for ",
		"objects of kind event", "errors from clEnqueueNDRangeKernel", "MiB of OpenCL memory", "commands fail on ")

	c.waitForSample(t, `opencl_command_pending{job="hang"} == 1`)
	c.waitForSample(t, `opencl_call_errors_total{job="fail",error_type="CL_INVALID_WORK_GROUP_SIZE"} == `+failedRequestCount)
	c.waitForSample(t, `sum(opencl_command_errors_total{job="cancel"}) == 12`)
	c.waitForSample(t, `opencl_span_omitted_total{job="healthy"} > 0`)
	c.waitForSample(t, `opencl_queue_wait_seconds_count{job="healthy"} > 0`)
	c.waitForSample(t, `opencl_call_duration_seconds_sum{job="drain",opencl_function="clFinish"} > 35`)
	c.assertExemplarsLeadToSpans(t, "opencl_call_duration_seconds_bucket", "opencl_function", "clEnqueueReadBuffer")
	c.assertExemplarsLeadToSpans(t, "opencl_kernel_duration_seconds_bucket", "opencl_kernel_name", "increment")
	c.jaeger.findSpans(t, "hang", nil).only(t, "blocked in clFinish")

	for process := range maps.Values(processes) {
		release(t, process, "stop")
		if result := process.Finish(t).Succeeded(t); strings.Contains(result.Stderr, "cltap:") {
			t.Errorf("the exporter reported an error: %v", result)
		}
	}
	c.waitForSample(t, `absent(ALERTS{alertname="OpenCLCallHung"})`)
	if fired := c.listFiredAlerts(t); !slices.Equal(fired, expectedAlerts) {
		t.Errorf("fired alerts are %q, expected %q", fired, expectedAlerts)
	}
	for process := range maps.Values(processes) {
		awaitExporter(t, process)
	}
}
