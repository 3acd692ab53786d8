monitor_sources += files('limit.c', 'losses.c', 'measure.c', 'meter.c', 'spread.c')
