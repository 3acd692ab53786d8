transport_sources += files('copy.c', 'declare.c', 'filler.c', 'kinds.c', 'layout.c', 'track.c')
