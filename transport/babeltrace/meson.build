transport_sources += files('binder.c', 'first_packets.c', 'graph.c', 'lanes.c', 'reader.c')
transport_needs += [dependency('babeltrace2', include_type: 'system')]
