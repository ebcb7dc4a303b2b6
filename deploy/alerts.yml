# Prometheus alert rules for poold. The times suit jobs that should start within minutes.
groups:
  - name: poold
    rules:
      - alert: PooldDown
        expr: up{job="poold"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "poold on {{ $labels.instance }} does not answer"
      - alert: PooldStoreFailing
        expr: poold_store_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "poold on {{ $labels.instance }} cannot write its store, and refuses jobs"
      - alert: PooldPoolStuck
        expr: poold_pool_stuck == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Pool {{ $labels.pool }} cannot run jobs; poolctl status says why"
      - alert: PooldFallingBehind
        expr: poold_oldest_queued_seconds > 600 unless poold_pool_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A job in pool {{ $labels.pool }} has been queued for over ten minutes"
      - alert: PooldHandlerFailing
        expr: >
          sum without (outcome) (rate(poold_jobs_finished_total{outcome="failed"}[10m]))
          / sum without (outcome) (rate(poold_jobs_finished_total{outcome!="cancelled"}[10m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the jobs of {{ $labels.handler }} fail"
      - alert: PooldWorkersDying
        expr: increase(poold_worker_restarts_total[10m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "The workers of pool {{ $labels.pool }} keep dying"
