monitor_sources += files('link.c', 'local.c', 'own_relay.c', 'part.c', 'service.c', 'trace_folder.c')
