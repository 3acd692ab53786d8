transport_sources += files(
  'link.c',
  'lister.c',
  'pull.c',
  'session.c',
  'url.c',
  'viewer.c',
  'wire.c',
)
