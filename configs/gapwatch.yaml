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

# Set this if the sessions have filters or trackers, and their session daemon is on another host.
#partial: false

# How long a finding can wait for later evidence, and how often each thread is reported on.
#horizon: 2s
#period: 60s

# A log of records as JSON Lines.
output:
  #path: /var/log/gapwatch/records.jsonl
  #records: [source, gap, incoherence, alert, summary]
  #max_size: 1G
  #keep: 4
