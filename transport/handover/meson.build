transport_sources += files('cut.c', 'handover.c', 'twins.c')
