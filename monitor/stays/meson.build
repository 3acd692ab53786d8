monitor_sources += files('lanes.c', 'limit.c', 'losses.c', 'measure.c', 'meter.c', 'spread.c')
