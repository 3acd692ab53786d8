executable('lockers', 'lockers.c', dependencies: threads, override_options: ['b_sanitize=none'])
if 'fleet' in features
  units += {'fleet': [[], monitor_dep]}
endif
