transport_sources += files('match.c', 'pairing.c', 'print.c', 'settle.c', 'snapshots.c', 'splice.c')
