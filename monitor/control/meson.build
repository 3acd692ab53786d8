monitor_sources += files('part.c')
monitor_needs += []
