transport_sources += files()
transport_needs += []
