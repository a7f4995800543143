# Prometheus alert rules for what `cudev metrics` gives. Name this file under rule_files in prometheus.yml.
groups:
  - name: cudev
    rules:
      - alert: GpuUnhealthy
        expr: cudev_gpu_healthy == 0
        for: 5m
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is unhealthy; run cudev check there"
      - alert: GpuDriverDown
        expr: cudev_driver_up == 0
        for: 5m
        annotations:
          summary: "The NVIDIA driver of {{ $labels.instance }} does not answer"
      - alert: GpuMetricsStale
        expr: time() - cudev_written_timestamp_seconds > 600
        annotations:
          summary: "cudev metrics has not written its file on {{ $labels.instance }} for ten minutes"
      - alert: GpuLeaseIdle
        expr: cudev_user_idle_gpus > 0
        for: 2h
        annotations:
          summary: "{{ $labels.user }} has held an idle GPU on {{ $labels.instance }} for two hours"
      - alert: GpuUsedWithNoLease
        expr: cudev_user_unleased_gpus > 0
        for: 15m
        annotations:
          summary: "{{ $labels.user }} uses a GPU on {{ $labels.instance }} with no lease"
      - alert: GpuLongWait
        expr: cudev_user_longest_wait_seconds > 2 * 3600
        annotations:
          summary: "{{ $labels.user }} has waited over two hours for GPUs on {{ $labels.instance }}"
