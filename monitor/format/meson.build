monitor_sources += files('brief.c', 'findings.c', 'human.c', 'json.c', 'parsed_alert.c', 'verdict.c', 'words.c')
