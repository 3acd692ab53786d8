monitor_sources += files('csv.c', 'export.c', 'part.c', 'perfetto.c', 'protobuf.c', 'repair.c', 'schedule.c')
