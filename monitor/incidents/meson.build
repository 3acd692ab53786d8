monitor_sources += files('incidents.c', 'settings.c', 'shelf.c')
