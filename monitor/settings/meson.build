monitor_sources += files('spelling.c', 'values.c', 'yaml_file.c')
