monitor_sources += files(
  'diagnostics.c',
  'human.c',
  'json.c',
  'line_file.c',
  'output.c',
  'pump.c',
  'rotation.c',
  'summary.c',
  'text.c',
  'verdict.c',
  'words.c',
  'writer.c',
)
