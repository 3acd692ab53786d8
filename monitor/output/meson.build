monitor_sources += files(
  'human.c',
  'json.c',
  'output.c',
  'text.c',
  'verdict.c',
  'words.c',
  'writer.c',
)
