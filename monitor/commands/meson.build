monitor_sources += files(
  'analyze.c',
  'eval.c',
  'list.c',
  'part.c',
  'relay.c',
  'trial.c',
  'watch.c',
)
