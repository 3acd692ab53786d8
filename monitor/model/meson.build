monitor_sources += files('guards.c', 'model.c')
