# For `promtool test rules`.
rule_files:
  - ../../packaging/monitoring/weft-alerts.yml

tests:
  - name: only a busy process with a slow tail is delayed
    interval: 1m
    input_series:
      - {series: 'weft_latency_seconds_bucket{instance="h",pid="1",name="slow",le="0.01"}', values: 0+9000x30}
      - {series: 'weft_latency_seconds_bucket{instance="h",pid="1",name="slow",le="0.11"}', values: 0+10000x30}
      - {series: 'weft_latency_seconds_bucket{instance="h",pid="1",name="slow",le="+Inf"}', values: 0+10000x30}
      - {series: 'weft_latency_seconds_count{instance="h",pid="1",name="slow"}', values: 0+10000x30}
      - {series: 'weft_latency_seconds_bucket{instance="h",pid="2",name="quick",le="0.01"}', values: 0+9950x30}
      - {series: 'weft_latency_seconds_bucket{instance="h",pid="2",name="quick",le="0.11"}', values: 0+10000x30}
      - {series: 'weft_latency_seconds_bucket{instance="h",pid="2",name="quick",le="+Inf"}', values: 0+10000x30}
      - {series: 'weft_latency_seconds_count{instance="h",pid="2",name="quick"}', values: 0+10000x30}
      - {series: 'weft_latency_seconds_bucket{instance="h",pid="3",name="idle",le="0.01"}', values: 0+9x30}
      - {series: 'weft_latency_seconds_bucket{instance="h",pid="3",name="idle",le="0.11"}', values: 0+10x30}
      - {series: 'weft_latency_seconds_bucket{instance="h",pid="3",name="idle",le="+Inf"}', values: 0+10x30}
      - {series: 'weft_latency_seconds_count{instance="h",pid="3",name="idle"}', values: 0+10x30}
    alert_rule_test:
      - {eval_time: 8m, alertname: WeftQueueingDelay, exp_alerts: []}
      - eval_time: 20m
        alertname: WeftQueueingDelay
        exp_alerts:
          - exp_labels: {severity: warning, instance: h, pid: "1", name: slow}
            exp_annotations:
              summary: Threads of slow (1) on h wait 100ms for a carrier, at the 99th percentile.
              description: "`weft trace latency` and `weft trace stalls` show what they wait behind."

  - name: a fallback or a lasting stop counts, and dormancy, a blip or a chosen policy does not
    interval: 1m
    input_series:
      - {series: 'weft_multiplexing{instance="h",pid="1",name="stopped"}', values: 1x9 0x20}
      - {series: 'weft_active{instance="h",pid="1",name="stopped"}', values: 1x30}
      - {series: 'weft_policy{instance="h",pid="1",name="stopped",policy="auto"}', values: 1x30}
      - {series: 'weft_policy{instance="h",pid="1",name="stopped",policy="kernel"}', values: 0x30}
      - {series: 'weft_multiplexing{instance="h",pid="2",name="fallen"}', values: _x10 0x20}
      - {series: 'weft_active{instance="h",pid="2",name="fallen"}', values: _x10 0x20}
      - {series: 'weft_fallback{instance="h",pid="2",name="fallen"}', values: _x10 1x20}
      - {series: 'weft_multiplexing{instance="h",pid="3",name="dormant"}', values: 0x30}
      - {series: 'weft_active{instance="h",pid="3",name="dormant"}', values: 0x30}
      - {series: 'weft_fallback{instance="h",pid="3",name="dormant"}', values: 0x30}
      - {series: 'weft_multiplexing{instance="h",pid="4",name="blip"}', values: 1x19 0x10}
      - {series: 'weft_active{instance="h",pid="4",name="blip"}', values: 1x30}
      - {series: 'weft_multiplexing{instance="h",pid="5",name="chosen"}', values: 0x30}
      - {series: 'weft_active{instance="h",pid="5",name="chosen"}', values: 1x30}
      - {series: 'weft_policy{instance="h",pid="5",name="chosen",policy="kernel"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: WeftNotMultiplexing, exp_alerts: []}
      - eval_time: 25m
        alertname: WeftNotMultiplexing
        exp_alerts:
          - exp_labels: {severity: warning, instance: h, pid: "1", name: stopped}
            exp_annotations:
              summary: stopped (1) on h runs most of its threads on kernel threads.
              description: "`weft stat -p 1` gives the reason."
          - exp_labels: {severity: warning, instance: h, pid: "2", name: fallen}
            exp_annotations:
              summary: fallen (2) on h runs most of its threads on kernel threads.
              description: "`weft stat -p 2` gives the reason."

  - name: a file that is no longer written is stale
    interval: 1m
    input_series:
      - {series: 'node_textfile_mtime_seconds{instance="dead",file="/a/weft.prom"}', values: 0x30}
      - {series: 'node_textfile_mtime_seconds{instance="live",file="/a/weft.prom"}', values: 0+60x30}
      - {series: 'node_textfile_mtime_seconds{instance="live",file="/a/apt.prom"}', values: 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WeftMetricsStale
        exp_alerts:
          - exp_labels: {severity: warning, instance: dead, file: /a/weft.prom}
            exp_annotations:
              summary: weft-metrics.timer has stopped writing on dead.
