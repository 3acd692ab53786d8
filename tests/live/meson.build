units += {'positions': [simulator, transport_dep]}
