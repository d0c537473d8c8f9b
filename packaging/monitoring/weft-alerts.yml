# Prometheus alerts on the metrics that weft-metrics.timer writes.
groups:
  - name: weft
    rules:
      - alert: WeftQueueingDelay
        # The histogram is a sample, so a nearly idle process says too little.
        expr: >
          histogram_quantile(0.99, rate(weft_latency_seconds_bucket[5m])) > 0.05
          and rate(weft_latency_seconds_count[5m]) > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            Threads of {{ $labels.name }} ({{ $labels.pid }}) on {{ $labels.instance }} wait
            {{ $value | humanizeDuration }} for a carrier, at the 99th percentile.
          description: "`weft trace latency` and `weft trace stalls` show what they wait behind."

      - alert: WeftNotMultiplexing
        # Whoever sets the policy `kernel` has asked for this.
        expr: >
          (weft_multiplexing == 0 and (weft_active == 1 or weft_fallback == 1))
          unless ignoring (policy) weft_policy{policy="kernel"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.name }} ({{ $labels.pid }}) on {{ $labels.instance }} runs most of its
            threads on kernel threads.
          description: "`weft stat -p {{ $labels.pid }}` gives the reason."

      - alert: WeftMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?weft\\.prom"} > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: weft-metrics.timer has stopped writing on {{ $labels.instance }}.
