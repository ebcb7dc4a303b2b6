# For promtool. Beside each series that must alert is one that must not.
rule_files: [../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="poold", instance="a"}', values: 0x20}
      - {series: 'up{job="poold", instance="b"}', values: 1x18 0 0}
      - {series: 'poold_store_writable{instance="a"}', values: 0x20}
      - {series: 'poold_store_writable{instance="b"}', values: 1x20}
      - {series: 'poold_pool_stuck{pool="a"}', values: 1x20}
      - {series: 'poold_pool_stuck{pool="b"}', values: 0x20}
      - {series: 'poold_oldest_queued_seconds{pool="a"}', values: 0+60x20}
      - {series: 'poold_oldest_queued_seconds{pool="b"}', values: 0+60x20}
      - {series: 'poold_pool_paused{pool="a"}', values: 0x20}
      - {series: 'poold_pool_paused{pool="b"}', values: 1x20}
      - {series: 'poold_jobs_finished_total{handler="a", outcome="failed"}', values: 0+2x20}
      - {series: 'poold_jobs_finished_total{handler="a", outcome="succeeded"}', values: 0+8x20}
      - {series: 'poold_jobs_finished_total{handler="a", outcome="cancelled"}', values: 0+99x20}
      - {series: 'poold_jobs_finished_total{handler="b", outcome="failed"}', values: 0+2x20}
      - {series: 'poold_jobs_finished_total{handler="b", outcome="succeeded"}', values: 0+98x20}
      - {series: 'poold_worker_restarts_total{pool="a"}', values: 0+2x20}
      - {series: 'poold_worker_restarts_total{pool="b"}', values: 50x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: PooldDown
        exp_alerts:
          - exp_labels: {severity: critical, job: poold, instance: a}
            exp_annotations: {summary: poold on a does not answer}
      - eval_time: 20m
        alertname: PooldStoreFailing
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "poold on a cannot write its store, and refuses jobs"}
      - eval_time: 20m
        alertname: PooldPoolStuck
        exp_alerts:
          - exp_labels: {severity: critical, pool: a}
            exp_annotations: {summary: Pool a cannot run jobs; poolctl status says why}
      - eval_time: 20m
        alertname: PooldFallingBehind
        exp_alerts:
          - exp_labels: {severity: warning, pool: a}
            exp_annotations: {summary: A job in pool a has been queued for over ten minutes}
      - eval_time: 20m
        alertname: PooldHandlerFailing
        exp_alerts:
          - exp_labels: {severity: warning, handler: a}
            exp_annotations: {summary: Over a tenth of the jobs of a fail}
      - eval_time: 20m
        alertname: PooldWorkersDying
        exp_alerts:
          - exp_labels: {severity: warning, pool: a}
            exp_annotations: {summary: The workers of pool a keep dying}
