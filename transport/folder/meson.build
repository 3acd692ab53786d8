transport_sources += files(
  'files.c',
  'find.c',
  'folder.c',
  'index.c',
  'pump.c',
  'scanner.c',
  'tail.c',
  'tail_beacons.c',
  'tail_metadata.c',
  'tail_streams.c',
  'tree.c',
  'writer.c',
)
