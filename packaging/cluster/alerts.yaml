# Prometheus alert rules for cltap's metrics. docs/cluster.md describes them.
groups:
  - name: cltap
    rules:
      - alert: OpenCLCallHung
        expr: |
          (
            opencl_call_unfinished_age_seconds{opencl_function!~"cl(Build|Compile|Link)Program"} > 30
            or opencl_call_unfinished_age_seconds > 600
          )
          # The previous sample saw the call too, so the last interval shows whether the device made progress.
          and opencl_call_unfinished_age_seconds - idelta(opencl_call_unfinished_age_seconds[15m]) > 1
          # A process that only waits, while its queue drains, is not hung.
          unless on (job, instance, process_pid) (
            (idelta(opencl_command_pending[15m]) < 0 or delta(opencl_command_pending[20s]) < 0)
            and on (job, instance, process_pid)
            sum by (job, instance, process_pid) (idelta(opencl_call_duration_seconds_count[15m])) == 0
          )
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.job }} (pid {{ $labels.process_pid }} on {{ $labels.host_name }})
            has been in {{ $labels.opencl_function }} for {{ $value | humanizeDuration }}

      - alert: OpenCLObjectLeak
        expr: |
          opencl_object_count and (
            # A fast leak: the count rose in five samples, and never fell.
            (
              opencl_object_count - min_over_time(opencl_object_count[10m]) >= 5000
              and changes(opencl_object_count[10m]) >= 5
              and resets(opencl_object_count[10m]) == 0
            )
            # A slow leak: the minimum rose twice in a row. Load peaks and a single step do not do that.
            or (
              min_over_time(opencl_object_count[15m]) - min_over_time(opencl_object_count[15m] offset 15m) >= 50
              and min_over_time(opencl_object_count[15m] offset 15m)
                - min_over_time(opencl_object_count[15m] offset 30m) >= 50
            )
          )
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job }} (pid {{ $labels.process_pid }} on {{ $labels.host_name }})
            holds {{ $value | humanize }} objects of kind {{ $labels.opencl_object_kind }}, and the count keeps rising

      - alert: OpenCLMemoryLeak
        expr: |
          opencl_memory_usage_bytes
          and min_over_time(opencl_memory_usage_bytes[15m])
            - min_over_time(opencl_memory_usage_bytes[15m] offset 15m) >= 64 * 2^20
          and min_over_time(opencl_memory_usage_bytes[15m] offset 15m)
            - min_over_time(opencl_memory_usage_bytes[15m] offset 30m) >= 64 * 2^20
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job }} (pid {{ $labels.process_pid }} on {{ $labels.host_name }})
            holds {{ $value | humanize1024 }}B of OpenCL memory, and the amount keeps rising

      # Programs probe for optional features with queries, so their errors do not count.
      - alert: OpenCLErrorBurst
        expr: |
          sum by (job, host_name, opencl_function) (
            increase(opencl_call_errors_total{opencl_function!~"clGet.*Info.*|clGetDeviceIDs"}[5m])
          ) >= 10
          and sum by (job, host_name, opencl_function) (rate(opencl_call_errors_total[5m]))
            / sum by (job, host_name, opencl_function) (rate(opencl_call_duration_seconds_count[5m])) >= 0.05
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.job }} on {{ $labels.host_name }}
            had about {{ $value | printf "%.0f" }} errors from {{ $labels.opencl_function }} in 5 minutes

      - alert: OpenCLCommandErrorBurst
        expr: |
          sum by (job, host_name, opencl_device_name) (increase(opencl_command_errors_total[5m])) >= 10
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.job }} on {{ $labels.host_name }}
            had about {{ $value | printf "%.0f" }} commands fail on {{ $labels.opencl_device_name }} in 5 minutes
