if get_option('workloads')
  # lttng-ust's macros are GNU C, and its threads are not ours to sanitize.
  executable(
    'worker-pool',
    'workloads/worker_pool.c',
    include_directories: root,
    dependencies: [dependency('lttng-ust', version: '>=2.13', include_type: 'system'), cc.find_library('dl'), threads],
    override_options: ['c_std=gnu11', 'b_sanitize=none', 'b_lto=false'],
  )
endif
