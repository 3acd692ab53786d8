monitor_sources += files('part.c', 'alerts.c')
monitor_needs += []
