monitor_sources += files(
  'alerts.c',
  'collected.c',
  'conditions.c',
  'gauge.c',
  'health.c',
  'inherit.c',
  'limits.c',
  'metrics.c',
  'observe.c',
  'outputs.c',
  'probes.c',
  'series.c',
  'service.c',
  'settings.c',
)
monitor_needs += [dependency('libcurl', version: '>=7.62'), dependency('jansson', include_type: 'system')]
