monitor_sources += files('domain.c', 'enlarge.c', 'link.c', 'local.c', 'own_relay.c', 'proof.c', 'recover.c', 'ring_size.c', 'service.c', 'settings.c', 'trace_folder.c')
