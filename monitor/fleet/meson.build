monitor_sources += files(
  'bus.c',
  'bypass.c',
  'collect.c',
  'consumer.c',
  'courier.c',
  'forward.c',
  'intake.c',
  'message.c',
  'part.c',
  'publish.c',
  'roster.c',
)
monitor_needs += libnats
