units += {'positions': [simulator, transport_dep], 'viewer': [[], transport_dep]}
units += { 'pace': [[], transport_dep] }
