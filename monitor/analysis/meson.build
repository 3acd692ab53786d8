monitor_sources += files('first_pass.c', 'held.c', 'presence.c', 'replay.c', 'resized.c', 'settings.c', 'source.c', 'tally.c')
