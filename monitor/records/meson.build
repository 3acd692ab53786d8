monitor_sources += files('exposition.c', 'rules.c', 'summary.c')
