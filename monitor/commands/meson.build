monitor_sources += files(
  'analyze.c',
  'check.c',
  'check_config.c',
  'counters.c',
  'eval.c',
  'follow.c',
  'input.c',
  'list.c',
  'processes.c',
  'record.c',
  'relay.c',
  'stats.c',
  'resize.c',
  'test_alert.c',
  'trial.c',
  'watch.c',
  'why.c',
)
if 'fleet' in features
  monitor_sources += files('collect.c')
endif
