transport_sources += files(
  'link.c',
  'lister.c',
  'pace.c',
  'pull.c',
  'session.c',
  'url.c',
  'viewer.c',
  'wire.c',
)
