# gapwatch's configuration. Flags override it, and "gapwatch check-config FILE" checks it.
# A setting that is commented out shows its default, or an example where it has none.
# A relative path starts at this file's folder.

# What "gapwatch watch" follows when it is given no URL: relays, single sessions, or trace folders.
sources:
  - net://localhost

# Of a whole relay, take only these sessions, or leave these. Shell patterns.
#include: ["*"]
#exclude: ["scratch-*"]

# Models of your own events, beside the kernel's.
#models: [models/worker-pool.yaml]

# Alert when a wake-up, a system call, an interrupt or a model's state takes too long: WHAT:WHO[:FIGURE]<TIME.
#limits: ["wakeup:cyclictest<1ms", "syscall:fsync:p99<20ms"]

# Set this if the sessions have filters or trackers, and their session daemon is on another host.
#partial: false

# How long a finding can wait for later evidence, and how often each thread is reported on.
#horizon: 2s
#period: 60s

# Every record in one SQLite file, for query, export and serve. With it, a restart goes on where it stopped.
store:
  #path: /var/lib/gapwatch/store.db
  #max_size: 2G
  #detail_age: 7d                     # For intervals and inferred events. No limit by default.
  #max_age: 90d                       # For everything. No limit by default.

# The relay's output folder, to complete sessions that end while gapwatch is away, and to watch its disk.
#relay_dir: /var/lib/lttng-traces

# The web page, /metrics and /healthz. A bare port is on loopback, and any other address needs a token.
web:
  #listen: 9464
  #allow_hosts: [gapwatch.example.org]

# For sessions of this machine's own session daemon.
sessiond:
  #ignore: false
  #compare_counters: false            # A stuck consumer daemon then keeps new programs untraced.
  #regenerate_statedump: false        # After a loss.
  #statedump_interval: 60s
  #recover: none                      # Or scheduler, or all: get lost events back from a flight recorder.
  #recover_memory: 256M
  #auto_resize: 1G                    # After repeated loss, enlarge a session's buffers, to at most this.

# Keep the raw trace around each alert.
incidents:
  #folder: /var/lib/gapwatch/incidents
  #around: 3s
  #max_size: 1G

# Send gaps, alerts and totals to NATS, for "gapwatch collect". It needs a store.
fleet:
  #publish: nats://bus.example.org
  #timelines: ["db1/*"]

# A log of records as JSON Lines.
output:
  #path: /var/log/gapwatch/records.jsonl
  #records: [source, gap, incoherence, alert, summary]
  #max_size: 1G
  #keep: 4

alerts:
  # Where alerts go, beside standard output.
  destinations:
    #- journal                        # Or syslog, or terminal (standard error).
    #- type: alertmanager
      #url: http://127.0.0.1:9093
    #- type: webhook
      #url: https://hooks.example.org/gapwatch
      #token_file: token              # Sent as a bearer token.
      #min_severity: critical
    #- type: slack                    # Or teams, or discord. "gapwatch test-alert" tries each destination.
      #url: https://chat.example.org/hooks/SECRET
      #rules: [maybe_late]            # Only these. Without it, every rule.
    #- type: pagerduty
      #token_file: token              # Holds the integration key.
      #min_severity: critical
    #- type: command                  # Gets the alert as JSON on standard input. No shell is run.
      #command: [/usr/bin/logger, --tag, gapwatch]

  # Added to what webhooks, commands and Alertmanager get. "host" is always there, and is this machine's name unless set.
  labels:
    #team: kernel

  # The defaults need no tuning. A rule takes enabled, severity, hold, resolve_after and, for some, threshold.
  rules:
    #events_lost: {severity: warning, resolve_after: 30s}
    #loss_sustained: {severity: critical, threshold: 10, hold: 60s}    # Events a second.
    #stream_stalled: {severity: critical, hold: 10s}
    #late: {severity: critical, resolve_after: 60s}                    # A limit was broken.
    #maybe_late: {severity: warning, resolve_after: 60s}               # A gap may hide that it was.
    #relay_disk_filling: {threshold: 90%}
    #monitor_behind: {threshold: 10s, hold: 10s}
    #state_corrupted: {programs: [postgres, "java*"]}                  # Off unless it is named.
