monitor_sources += files('spawn.c')
