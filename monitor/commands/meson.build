monitor_sources += files(
  'analyze.c',
  'check.c',
  'check_config.c',
  'counters.c',
  'eval.c',
  'follow.c',
  'followed.c',
  'input.c',
  'list.c',
  'processes.c',
  'reading.c',
  'record.c',
  'record_plan.c',
  'relay.c',
  'resize.c',
  'stats.c',
  'test_alert.c',
  'traced.c',
  'trial.c',
  'watch.c',
  'why.c',
)
if 'fleet' in features
  monitor_sources += files('collect.c')
endif
