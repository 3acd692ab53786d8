monitor_sources += files('first_pass.c', 'presence.c', 'replay.c', 'source.c', 'tally.c')
