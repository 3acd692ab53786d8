# For `promtool test rules`.
rule_files: [../../configs/prometheus-rules.yaml]
evaluation_interval: 1m
tests:
  - name: a loss fires once for its source, and resolves
    interval: 1m
    input_series:
      - { series: 'gapwatch_gaps_total{source="h/s", channel="c", cpu="0"}', values: 0 0 0 4x10 }
      - { series: 'gapwatch_gaps_total{source="h/s", channel="c", cpu="1"}', values: 0 0 0 1x10 }
      - { series: 'gapwatch_alert_firing{host="h", source="h/s", rule="events_lost", severity="warning"}', values: _ _ _ 1 stale }
    alert_rule_test:
      - { eval_time: 2m, alertname: GapwatchEventsLost }
      - eval_time: 3m
        alertname: GapwatchEventsLost
        exp_alerts: &lost
          - exp_labels: { source: h/s, severity: warning }
            exp_annotations:
              summary: h/s has lost trace events
              description: "gapwatch's own alert and its web page say what to change. Runbook: events_lost."
      - { eval_time: 3m, alertname: GapwatchAlert }
      - { eval_time: 7m, alertname: GapwatchEventsLost }

  - name: a loss before the first scrape fires, and an old one does not
    interval: 1m
    input_series:
      - { series: 'gapwatch_gaps_total{source="h/s", channel="c", cpu="0"}', values: 9x10 }
      - { series: 'gapwatch_alert_firing{host="h", source="h/s", rule="events_lost", severity="warning"}', values: 1 stale }
      - { series: 'gapwatch_gaps_total{source="h/old", channel="c", cpu="0"}', values: 9x10 }
    alert_rule_test:
      - { eval_time: 1m, alertname: GapwatchEventsLost, exp_alerts: *lost }

  - name: a loss that a recorder can give back is no alarm
    interval: 1m
    input_series:
      - { series: 'gapwatch_gaps_total{source="h/s", channel="c", cpu="0"}', values: 0 0 1x10 }
      - { series: 'gapwatch_alert_firing{host="h", source="h/s", rule="events_lost", severity="info"}', values: _ _ 1 stale }
    alert_rule_test:
      - { eval_time: 2m, alertname: GapwatchEventsLost }
      - { eval_time: 3m, alertname: GapwatchEventsLost }

  - name: a stall keeps its severity
    interval: 1m
    input_series:
      - { series: 'gapwatch_alert_firing{source="h/s", rule="stream_stalled", severity="critical"}', values: 1 1 stale }
    alert_rule_test:
      - eval_time: 1m
        alertname: GapwatchAlert
        exp_alerts:
          - exp_labels: { source: h/s, rule: stream_stalled, severity: critical }
            exp_annotations: { summary: stream_stalled on h/s, description: "Runbook: stream_stalled." }
      - { eval_time: 3m, alertname: GapwatchAlert }

  - name: gapwatch and its destinations are watched too
    interval: 1m
    input_series:
      - { series: 'up{job="gapwatch", instance="i"}', values: 1 0 1 0x10 }
      - { series: 'gapwatch_notifications_waiting{instance="i", destination="webhook"}', values: 0 1x10 }
      - { series: 'gapwatch_notification_failures_total{instance="i", destination="webhook"}', values: 0+2x11 }
    alert_rule_test:
      - { eval_time: 4m, alertname: GapwatchDown }
      - eval_time: 6m
        alertname: GapwatchDown
        exp_alerts:
          - exp_labels: { job: gapwatch, instance: i, severity: warning }
            exp_annotations:
              summary: gapwatch on i does not answer, so loss goes unseen
              description: "Runbook: GapwatchDown."
      - { eval_time: 3m, alertname: GapwatchNotificationsFailing }
      - eval_time: 8m
        alertname: GapwatchNotificationsFailing
        exp_alerts:
          - exp_labels: { instance: i, destination: webhook, severity: warning }
            exp_annotations:
              summary: gapwatch on i cannot reach its destination webhook
              description: "Runbook: GapwatchNotificationsFailing."
