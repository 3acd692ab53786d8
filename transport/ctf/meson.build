transport_sources += files(
  'compile.c',
  'decoder.c',
  'metadata.c',
  'packet.c',
  'program.c',
  'schema.c',
  'tsdl.c',
  'tsdl_lexer.c',
  'tsdl_types.c',
)
