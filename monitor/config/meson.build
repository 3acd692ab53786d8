monitor_sources += files('load.c', 'part.c', 'yaml_file.c')
