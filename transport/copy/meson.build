transport_sources += files('copy.c', 'declare.c', 'filler.c', 'healing.c', 'kinds.c', 'layout.c', 'track.c')
