monitor_sources += files('human.c', 'json.c', 'parsed_alert.c', 'verdict.c', 'words.c')
