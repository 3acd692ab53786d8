monitor_sources += files(
  'accounts.c',
  'filter.c',
  'query.c',
  'records.c',
  'selection.c',
  'settings.c',
  'spans.c',
  'stretches.c',
  'table.c',
  'threads.c',
  'totals.c',
)
