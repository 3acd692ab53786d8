monitor_sources += files(
  'alerts.c',
  'collected.c',
  'conditions.c',
  'config_destinations.c',
  'config_rules.c',
  'health.c',
  'inherit.c',
  'metrics.c',
  'outputs.c',
  'part.c',
  'probes.c',
  'series.c',
  'service.c',
)
monitor_needs += [dependency('libcurl', version: '>=7.62'), dependency('jansson', include_type: 'system')]
