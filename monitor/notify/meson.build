monitor_sources += files(
  'command.c',
  'destination.c',
  'dispatch.c',
  'http.c',
  'kept.c',
  'local.c',
  'notice.c',
  'paging.c',
  'settings.c',
  'status.c',
)
