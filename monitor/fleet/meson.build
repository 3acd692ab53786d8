monitor_sources += files(
  'bus.c',
  'bus_thread.c',
  'bypass.c',
  'consumer.c',
  'forward.c',
  'intake.c',
  'message.c',
  'publish.c',
  'roster.c',
  'settings.c',
)
monitor_needs += libnats
