monitor_sources += files('load.c', 'part.c')
