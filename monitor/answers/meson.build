monitor_sources += files(
  'accounts.c',
  'filter.c',
  'part.c',
  'query.c',
  'records.c',
  'spans.c',
  'stretches.c',
  'table.c',
  'threads.c',
  'totals.c',
)
