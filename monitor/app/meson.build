# In the order in which they start. Each is a file here, and defines gw_NAME_part.
parts = [
  'reload',
  'alerts',
  'store',
  'session',
  'incidents',
]
foreach feature : ['web', 'fleet']
  parts += feature in features ? [feature] : []
endforeach

monitor_sources += files('app.c', 'loop.c', 'options.c')
listed = ''
foreach part : parts
  monitor_sources += files(part + '.c')
  listed += 'GW_PART(@0@) '.format(part)
endforeach
configure_file(input: 'parts.h.in', output: 'parts.h', configuration: {'parts': listed})
