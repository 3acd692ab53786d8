transport_sources += files(
  'link.c',
  'lister.c',
  'session.c',
  'url.c',
  'viewer.c',
  'wire.c',
)
