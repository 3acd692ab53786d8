store_run = files('run.c')
units += {'store': [store_run + simulator, monitor_dep], 'storefaults': [store_run + simulator, monitor_dep]}
executable('batch-of', 'batch_of.c', store_run, simulator, dependencies: monitor_dep)
