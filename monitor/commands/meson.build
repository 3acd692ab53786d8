monitor_sources += files(
  'analyze.c',
  'counters.c',
  'eval.c',
  'follow.c',
  'list.c',
  'part.c',
  'processes.c',
  'record.c',
  'relay.c',
  'test_alert.c',
  'trial.c',
  'watch.c',
)
