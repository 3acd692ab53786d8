monitor_sources += files(
  'analyze.c',
  'eval.c',
  'follow.c',
  'list.c',
  'part.c',
  'processes.c',
  'relay.c',
  'trial.c',
  'watch.c',
)
