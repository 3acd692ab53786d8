monitor_sources += files('folder.c', 'incidents.c', 'settings.c')
