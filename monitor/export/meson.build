monitor_sources += files('csv.c', 'export.c', 'perfetto.c', 'protobuf.c', 'repair.c', 'schedule.c', 'settings.c')
