transport_sources += files('binder.c', 'copy.c', 'filler.c', 'first_packets.c', 'graph.c', 'lanes.c', 'reader.c', 'writer.c')
transport_needs += [dependency('babeltrace2', include_type: 'system')]
