monitor_sources += files('part.c', 'yaml_file.c')
monitor_needs += []
