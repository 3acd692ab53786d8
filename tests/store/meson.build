store_run = files('run.c')
foreach name : ['store', 'storefaults', 'replay']
  units += {name: [store_run + simulator, monitor_dep]}
endforeach
executable('batch-of', 'batch_of.c', store_run, simulator, dependencies: monitor_dep)
