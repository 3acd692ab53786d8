transport_needs += dependency('jansson', version: '>=2.11', include_type: 'system')
transport_sources += files(
  'batch.c',
  'compile.c',
  'ctf2.c',
  'ctf2_json.c',
  'ctf2_types.c',
  'decoder.c',
  'locate.c',
  'metadata.c',
  'packet.c',
  'print.c',
  'program.c',
  'schema.c',
  'splitter.c',
  'tsdl.c',
  'tsdl_lexer.c',
  'tsdl_types.c',
)
