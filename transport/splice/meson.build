transport_sources += files('match.c', 'pairing.c', 'settle.c', 'snapshots.c', 'splice.c')
