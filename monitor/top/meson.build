monitor_sources += files('client.c', 'cpus.c', 'panes.c', 'part.c', 'pen.c', 'report.c', 'screen.c', 'top.c')
monitor_needs += [ncurses.as_system(), dependency('libcurl', version: '>=7.66')]
