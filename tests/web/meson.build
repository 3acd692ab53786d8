if 'web' in features
  units += {'feed': [[], monitor_dep]}
endif
