monitor_sources += files('arguments.c', 'config.c', 'spelling.c', 'values.c', 'yaml_file.c')
