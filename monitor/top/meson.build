monitor_sources += files('client.c', 'cpus.c', 'panes.c', 'pen.c', 'report.c', 'screen.c', 'settings.c', 'top.c')
monitor_needs += [ncurses.as_system(), dependency('libcurl', version: '>=7.66')]
