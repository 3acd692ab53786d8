monitor_sources += files('ahead.c', 'backlog.c', 'copies.c', 'first_pass.c', 'held.c', 'presence.c', 'replay.c', 'resized.c', 'settings.c', 'source.c', 'tally.c')
