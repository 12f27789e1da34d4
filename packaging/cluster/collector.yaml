# An OpenTelemetry Collector for one node, in the otelcol-contrib distribution. docs/cluster.md lists its variables.
receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:COLLECTOR_HTTP_ADDRESS:-127.0.0.1:4318}
      grpc:
        endpoint: ${env:COLLECTOR_GRPC_ADDRESS:-127.0.0.1:4317}

processors:
  # Above its limit the Collector refuses requests, and cltap retries them.
  memory_limiter:
    check_interval: 1s
    limit_mib: 512

extensions:
  file_storage:
    directory: ${env:COLLECTOR_QUEUE_DIRECTORY:-/var/lib/otelcol-contrib/queue}
    create_directory: true

exporters:
  otlp_http/traces:
    endpoint: ${env:TRACES_ENDPOINT}
    sending_queue:
      storage: file_storage
      block_on_overflow: true
    retry_on_failure:
      max_elapsed_time: 0s
  prometheus_remote_write:
    http:
      endpoint: ${env:METRICS_ENDPOINT}
    # These keep processes apart even where the environment gives them one service.instance.id.
    resource_constant_labels:
      included: [host.name, process.pid]
    # Prometheus rejects a sample that is older than the latest of its series.
    max_batch_request_parallelism: 1
    retry_on_failure:
      max_elapsed_time: 0s

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/traces]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [prometheus_remote_write]
