monitor_sources += files('exposition.c', 'record.c', 'rules.c', 'subscribers.c', 'summary.c')
