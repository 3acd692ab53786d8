transport_sources += files('flight.c', 'flight_xml.c', 'helper.c', 'load.c', 'queries.c', 'recording.c', 'saved.c', 'survey.c', 'triggers.c', 'worker.c')
transport_needs += [
  dependency('lttng-ctl', version: '>=2.13', include_type: 'system'),
  dependency('libxml-2.0', include_type: 'system'),
  threads,
]
transport_sources += files('consumers.c', 'resizing.c', 'resizing_xml.c')
