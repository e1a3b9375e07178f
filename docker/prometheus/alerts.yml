groups:
  - name: keepsight
    rules:
      - alert: KeepsightDown
        expr: (sum(keepsight_workers) or vector(0)) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: No replica has a worker that is ready.}

      - alert: KeepsightReplicaUnreachable
        expr: up{job="keepsight"} == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not answer."}

      - alert: KeepsightWorkerRestarted
        expr: increase(keepsight_worker_restarts_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A worker of {{ $labels.instance }} {{ $labels.reason }}, and its models were lost."}

      - alert: KeepsightStoreFailing
        expr: >-
          keepsight_store_up == 0
          or on (instance) increase(keepsight_store_operations_total{operation="save", outcome="failed"}[5m]) > 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot save sessions, so a restart would lose their models."}

      - alert: KeepsightSnapshotsRefused
        expr: increase(keepsight_snapshots_refused_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} could not open a snapshot. It may be older than the replica that saved it."}

      - alert: KeepsightFallingBehind
        expr: histogram_quantile(0.95, sum by (instance, le) (rate(keepsight_queue_seconds_bucket[5m]))) > 0.066
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Frames wait for over two frame times in {{ $labels.instance }}. Add workers or replicas."}

      - alert: KeepsightFull
        expr: increase(keepsight_errors_total{reason="capacity"}[5m]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has refused work at one of its limits."}
