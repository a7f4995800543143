# For `promtool test rules`: each alert is silent just before its time, and fires just after.
rule_files: [../../examples/alerts.yml]
tests:
  - interval: 1m
    input_series: [{ series: 'cudev_gpu_healthy{instance="a",gpu="3"}', values: "1 0x20" }]
    alert_rule_test:
      - { alertname: GpuUnhealthy, eval_time: 4m, exp_alerts: [] }
      - alertname: GpuUnhealthy
        eval_time: 7m
        exp_alerts:
          - exp_labels: { instance: a, gpu: "3" }
            exp_annotations: { summary: "GPU 3 of a is unhealthy; run cudev check there" }
  - interval: 1m
    input_series: [{ series: 'cudev_driver_up{instance="a"}', values: "1 0x20" }]
    alert_rule_test:
      - { alertname: GpuDriverDown, eval_time: 4m, exp_alerts: [] }
      - alertname: GpuDriverDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: { instance: a }
            exp_annotations: { summary: "The NVIDIA driver of a does not answer" }
  - interval: 1m
    input_series: [{ series: 'cudev_written_timestamp_seconds{instance="a"}', values: "0+60x20 1200x20" }]
    alert_rule_test:
      - { alertname: GpuMetricsStale, eval_time: 30m, exp_alerts: [] }
      - alertname: GpuMetricsStale
        eval_time: 31m
        exp_alerts:
          - exp_labels: { instance: a }
            exp_annotations: { summary: "cudev metrics has not written its file on a for ten minutes" }
  - interval: 1m
    input_series: [{ series: 'cudev_user_idle_gpus{instance="a",user="u1"}', values: "1x60 0 1x130" }]
    alert_rule_test:
      - { alertname: GpuLeaseIdle, eval_time: 3h, exp_alerts: [] }
      - alertname: GpuLeaseIdle
        eval_time: 3h5m
        exp_alerts:
          - exp_labels: { instance: a, user: "u1" }
            exp_annotations: { summary: "u1 has held an idle GPU on a for two hours" }
  - interval: 1m
    input_series: [{ series: 'cudev_user_unleased_gpus{instance="a",user="u1"}', values: "0 1x20" }]
    alert_rule_test:
      - { alertname: GpuUsedWithNoLease, eval_time: 10m, exp_alerts: [] }
      - alertname: GpuUsedWithNoLease
        eval_time: 17m
        exp_alerts:
          - exp_labels: { instance: a, user: "u1" }
            exp_annotations: { summary: "u1 uses a GPU on a with no lease" }
  - interval: 1m
    input_series: [{ series: 'cudev_user_longest_wait_seconds{instance="a",user="u1"}', values: "0+60x130" }]
    alert_rule_test:
      - { alertname: GpuLongWait, eval_time: 2h, exp_alerts: [] }
      - alertname: GpuLongWait
        eval_time: 2h1m
        exp_alerts:
          - exp_labels: { instance: a, user: "u1" }
            exp_annotations: { summary: "u1 has waited over two hours for GPUs on a" }
