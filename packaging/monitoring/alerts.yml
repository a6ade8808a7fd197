# Prometheus alerting rules. They take the scrape job to be called "stfd".
groups:
  - name: stfd
    rules:
      - alert: StfdDown
        expr: up{job="stfd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "stfd on {{ $labels.instance }} does not answer. Run `stfctl doctor`."
      - alert: StfdEngineMissing
        expr: stfd_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "An engine on {{ $labels.instance }} died and has no successor. Run `stfctl doctor`."
      - alert: StfdEnginesDying
        expr: increase(stfd_engine_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "Engines on {{ $labels.instance }} keep dying. `stfctl status` names the fault."
      - alert: StfdHitRateLow
        expr: |
          sum by (instance) (rate(stfd_launches_total{outcome=~"hit|updated"}[5m]))
            / sum by (instance) (rate(stfd_launches_total[5m])) < 0.8
          and sum by (instance) (rate(stfd_launches_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Under 80% of launches on {{ $labels.instance }} find their graph. Run `stfctl cache explain`."
      - alert: StfdCacheThrashing
        expr: sum by (instance) (rate(stfd_cache_misses_total{reason="evicted"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Graphs on {{ $labels.instance }} are evicted and built again. Run `stfctl cache explain`."
      - alert: StfdLongLaunch
        expr: stfd_longest_launch_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "A launch on {{ $labels.instance }} has run for 5 minutes. `stfctl status` names it."
      - alert: StfdReloadRefused
        expr: stfd_config_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The config on {{ $labels.instance }} would stop a restart. Run `stfd --check-config`."
