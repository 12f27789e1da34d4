//go:build jaeger

package otel_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cltap/internal/testenv"
)

const jaegerConfig = `
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}
  telemetry:
    metrics: {level: none}
    logs: {level: warn}
extensions:
  jaeger_storage:
    backends:
      memory: {memory: {max_traces: 100000}}
  jaeger_query:
    storage: {traces: memory}
    http: {endpoint: "%s"}
    grpc: {endpoint: "%s"}
receivers:
  otlp:
    protocols:
      http: {endpoint: "%s"}
      grpc: {endpoint: "%s"}
exporters:
  jaeger_storage_exporter: {trace_storage: memory}
`

// reserveAddresses returns loopback addresses on which nothing listens.
func reserveAddresses(t *testing.T, count int) (addresses []string) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		testenv.Must(t, err)
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}

// buildTool returns the path of a tool of a module under test/, which stays in Go's build cache.
func buildTool(t *testing.T, name string) string {
	build := exec.Command("go", "tool", "-n", name)
	build.Dir, build.Stderr = filepath.Join(testenv.Root(t), "test", name), os.Stderr
	path, err := build.Output()
	testenv.Must(t, err)
	return strings.TrimSpace(string(path))
}

// startServer runs a program until the test ends, and returns once it listens on the addresses.
func startServer(t *testing.T, addresses, environment []string, argv ...string) {
	server := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	server.Dir, server.Env, server.Stderr = t.TempDir(), append([]string{}, environment...), t.Output()
	testenv.Must(t, server.Start())
	exited := make(chan struct{})
	go func() {
		_ = server.Wait() // the test's context kills it
		close(exited)
	}()
	t.Cleanup(func() { <-exited })
	for _, address := range addresses {
		waitUntil(t, argv[0]+" to listen", func() bool {
			select {
			case <-exited:
				t.Fatalf("%s exited: %v", argv[0], server.ProcessState)
			default:
			}
			connection, err := net.Dial("tcp", address)
			return err == nil && connection.Close() == nil
		})
	}
}

// jaegerServer holds the addresses of a Jaeger's query API and OTLP receivers.
type jaegerServer struct{ queryAddress, httpAddress, grpcAddress string }

func startJaeger(t *testing.T) jaegerServer {
	program, addresses := buildTool(t, "jaeger"), reserveAddresses(t, 4)
	config := fmt.Sprintf(jaegerConfig, addresses[0], addresses[1], addresses[2], addresses[3])
	// Jaeger would else send spans about its own queries to the default endpoint.
	environment := []string{"OTEL_TRACES_SAMPLER=always_off", "OTEL_EXPORTER_OTLP_ENDPOINT=http://" + addresses[3]}
	startServer(t, addresses, environment, program, "--config", testenv.Write(t, t.TempDir()+"/jaeger.yaml", config))
	return jaegerServer{addresses[0], addresses[2], addresses[3]}
}

func fetchJSON(t *testing.T, address string, result any) {
	t.Helper()
	response, err := http.Get(address)
	testenv.Must(t, err)
	defer response.Body.Close()
	testenv.Must(t, json.NewDecoder(response.Body).Decode(result))
}

// findSpans returns the spans of a service, in those of its traces that match filter.
func (j jaegerServer) findSpans(t *testing.T, service string, filter url.Values) spanList {
	return j.fetchSpans(t, service, "/api/traces?limit=100000&service="+service+"&"+filter.Encode())
}

// fetchSpans returns the spans of a service from the traces at a path of the query API.
func (j jaegerServer) fetchSpans(t *testing.T, service, path string) (all spanList) {
	var response struct {
		Data []struct {
			Processes map[string]struct{ ServiceName string }
			Spans     []struct {
				TraceID, SpanID, OperationName, ProcessID string
				StartTime, Duration                       int64
				References                                []struct{ RefType, SpanID string }
				Tags                                      []struct {
					Key   string
					Value any
				}
			}
		}
	}
	fetchJSON(t, "http://"+j.queryAddress+path, &response)
	for _, found := range response.Data {
		for _, stored := range found.Spans {
			s := span{
				trace: stored.TraceID, id: stored.SpanID, name: stored.OperationName,
				start: stored.StartTime, end: stored.StartTime + stored.Duration, attributes: map[string]string{},
			}
			for _, reference := range stored.References {
				if reference.RefType == "CHILD_OF" {
					s.parent = reference.SpanID
				} else {
					s.links = append(s.links, reference.SpanID)
				}
			}
			for _, tag := range stored.Tags {
				s.attributes[tag.Key] = fmt.Sprint(tag.Value)
			}
			if s.failed = s.attributes["error"] == "true"; found.Processes[stored.ProcessID].ServiceName == service {
				all = append(all, s)
			}
		}
	}
	return all
}

func TestJaeger(t *testing.T) {
	jaeger := startJaeger(t)
	for protocol, address := range map[string]string{"http/protobuf": jaeger.httpAddress, "grpc": jaeger.grpcAddress} {
		service := strings.Split(protocol, "/")[0]
		t.Run(service, func(t *testing.T) {
			env := (&collector{protocol: protocol, address: address}).env("OTEL_SERVICE_NAME=" + service)
			result := testenv.Setup{Env: env}.Run(t, run(t, "sh", "-c", `"$0" "$1" && "$2" calls=6000 fail`, testenv.Example(t, "ranges"), appParent, script(t)[0])...).Succeeded(t)
			mentions(t, result.Stderr, "sent 6,", "takes no metrics")

			all := jaeger.findSpans(t, service, nil).whole(t)
			all.outline().same(t, spansOf(t, result.TraceDir).outline())
			all.count(t, "clRetainContext", 6000)
			kernel := all.only(t, "square")
			if got := all.ancestry(kernel); got != "square < clEnqueueNDRangeKernel < compute < request < "+appSpan || len(kernel.links) != 1 {
				t.Errorf("the kernel is %s, with links to %v", got, kernel.links)
			}
			found := jaeger.findSpans(t, service, url.Values{"tags": {`{"error.type":"CL_INVALID_WORK_GROUP_SIZE"}`}})
			failure := found.where(func(s span) bool { return s.failed }).only(t, "clEnqueueNDRangeKernel")
			mentions(t, failure.attributes["otel.status_description"], "4096", "100")
		})
	}
}
