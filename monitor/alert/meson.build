monitor_sources += files('part.c', 'alerts.c', 'exposition.c', 'rules.c')
monitor_needs += []
