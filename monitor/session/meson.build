monitor_sources += files('link.c', 'local.c', 'own_relay.c', 'service.c', 'settings.c', 'trace_folder.c')
