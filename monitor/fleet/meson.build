monitor_sources += files(
  'bus.c',
  'bypass.c',
  'consumer.c',
  'courier.c',
  'forward.c',
  'intake.c',
  'message.c',
  'publish.c',
  'roster.c',
  'settings.c',
)
monitor_needs += libnats
