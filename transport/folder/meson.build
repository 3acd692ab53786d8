transport_sources += files(
  'files.c',
  'find.c',
  'folder.c',
)
