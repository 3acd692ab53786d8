# Alerting rules for Prometheus, which must scrape `gapwatch watch --listen` under the job name "gapwatch" at least once
# a minute. docs/runbook.md has an entry for each.
#
# If gapwatch sends its alerts to Alertmanager itself, keep only the second group, or you will be told twice.
groups:
  - name: gapwatch-sessions
    rules:
      # The second half is for a session that loses events before its first scrape, which increase() cannot see.
      - alert: GapwatchEventsLost
        expr: |
          (
            sum without (channel, cpu) (increase(gapwatch_gaps_total[2m])) > 0
            or
            max without (rule, severity, replayed, host) (max_over_time(gapwatch_alert_firing{rule="events_lost"}[2m]))
          )
          # With a recorder of all events, loss_unrecovered is the alarm.
          unless on (instance, source) max_over_time(gapwatch_alert_firing{rule="events_lost", severity="info"}[3m])
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} has lost trace events"
          description: "gapwatch's own alert and its web page say what to change. Runbook: events_lost."

      # Thresholds, hold times and severities are those of gapwatch's configuration.
      - alert: GapwatchAlert
        expr: gapwatch_alert_firing{rule!="events_lost", severity!="info"}
        annotations:
          summary: "{{ $labels.rule }} on {{ $labels.source }}"
          description: "Runbook: {{ $labels.rule }}."

  # What gapwatch cannot say for itself.
  - name: gapwatch-itself
    rules:
      - alert: GapwatchDown
        expr: up{job="gapwatch"} == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "gapwatch on {{ $labels.instance }} does not answer, so loss goes unseen"
          description: "Runbook: GapwatchDown."

      - alert: GapwatchNotificationsFailing
        expr: |
          min_over_time(gapwatch_notifications_waiting[5m]) > 0 and increase(gapwatch_notification_failures_total[5m]) > 3
          or
          increase(gapwatch_notifications_dropped_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "gapwatch on {{ $labels.instance }} cannot reach its destination {{ $labels.destination }}"
          description: "Runbook: GapwatchNotificationsFailing."
