# For `promtool test rules`: every alert is silent on a sound replica, and fires on a sick one.
rule_files: [../../docker/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: sound, with no store
    interval: 1m
    input_series:
      - {series: 'up{job="keepsight", instance="a"}', values: 1x10}
      - {series: 'keepsight_workers{instance="a"}', values: 2x10}
      - {series: 'keepsight_store_up{instance="a"}', values: NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN}
      - {series: 'keepsight_worker_restarts_total{instance="a", reason="died"}', values: 3x10}
      - {series: 'keepsight_errors_total{instance="a", reason="bad_box"}', values: 0+5x10}
      - {series: 'keepsight_queue_seconds_bucket{instance="a", le="0.004"}', values: 0+100x10}
      - {series: 'keepsight_queue_seconds_bucket{instance="a", le="+Inf"}', values: 0+101x10}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}

  - name: sick
    interval: 1m
    input_series:
      - {series: 'up{job="keepsight", instance="b"}', values: 0x10}
      - {series: 'keepsight_workers{instance="a"}', values: 0x10}
      - {series: 'keepsight_store_up{instance="a"}', values: 0x10}
      - {series: 'keepsight_worker_restarts_total{instance="a", reason="died"}', values: 0+1x10}
      - {series: 'keepsight_snapshots_refused_total{instance="a"}', values: 0+1x10}
      - {series: 'keepsight_errors_total{instance="a", reason="capacity"}', values: 0+5x10}
      - {series: 'keepsight_queue_seconds_bucket{instance="a", le="0.066"}', values: 0+50x10}
      - {series: 'keepsight_queue_seconds_bucket{instance="a", le="0.125"}', values: 0+100x10}
      - {series: 'keepsight_queue_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x10}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 10m
        exp_samples: [{labels: "{}", value: 7}]
