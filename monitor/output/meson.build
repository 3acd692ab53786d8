monitor_sources += files(
  'diagnostics.c',
  'line_file.c',
  'log_tail.c',
  'output.c',
  'pump.c',
  'rotation.c',
  'settings.c',
  'writer.c',
)
