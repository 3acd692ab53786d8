monitor_sources += files('ahead.c', 'backlog.c', 'copies.c', 'findings.c', 'first_pass.c', 'gaps.c', 'held.c', 'presence.c', 'replay.c', 'resized.c', 'settings.c', 'source.c', 'tally.c')
