monitor_sources += files('part.c', 'repair.c')
