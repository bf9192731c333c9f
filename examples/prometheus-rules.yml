# Prometheus alert rules for Stoker. They expect a scrape job named "stoker" that reads the
# dashboard's /metrics.
#
# If you run several dashboards, each one reports figures for the whole database. The rules use
# max() because sum() would count every job once for each dashboard.
groups:
  - name: stoker
    rules:
      - alert: StokerUnreachable
        expr: max(up{job="stoker"}) == 0 or absent(up{job="stoker"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Stoker dashboard answers, or its database is down.

      - alert: StokerHasNoServer
        expr: max(stoker_servers{status="alive"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No Stoker server is alive.

      - alert: StokerJobsPossiblyAborted
        expr: max(stoker_possibly_aborted_jobs) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Jobs have lost their server and have not been rescued.

      - alert: StokerQueueUnserved
        expr: >-
          max by (queue) (stoker_queue_depth) > 0
          and max by (queue) (stoker_queue_servers) == 0
          and max by (queue) (stoker_queue_paused) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No live server listens on the queue {{ $labels.queue }}."

      - alert: StokerQueueBehind
        expr: >-
          max by (queue) (stoker_queue_oldest_age_seconds) > 600
          and max by (queue) (stoker_queue_paused) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A job in {{ $labels.queue }} has waited {{ $value | humanizeDuration }}."

      - alert: StokerTaskFailing
        expr: >-
          max by (queue, task) (rate(stoker_attempts_total{outcome="failed"}[10m]))
          > max by (queue, task) (rate(stoker_attempts_total{outcome="succeeded"}[10m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Most attempts of {{ $labels.task }} are failing."

      - alert: StokerFailedJobs
        expr: max(stoker_jobs{state="failed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} jobs have failed for good."

      - alert: StokerUpkeepFailing
        expr: max by (kind) (stoker_upkeep_problems) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Stoker reports {{ $labels.kind }}. Run stoker doctor."

      - alert: StokerAlertsNotDelivered
        expr: max(stoker_alert_channels_failing) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Stoker cannot deliver its own alerts.
