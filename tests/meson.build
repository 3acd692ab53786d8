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

simulator = files('support/simulator.c', 'support/tracer.c')
if get_option('workloads')
  executable('synthesize', 'tools/synthesize.c', simulator, dependencies: core_dep)
endif

if get_option('tests')
  cmocka = dependency('cmocka')
  script = files('support/script.c')
  # Each test links only what it needs, so a call from fsm/ into libuv or transport/ breaks the build.
  units = {
    'alerts': [[], monitor_dep],
    'best': [script, monitor_dep],
    'cgroup': [[], core_dep],
    'churn': [simulator, monitor_dep],
    'ctf': [[], monitor_dep],
    'kernel': [script, fsm_dep],
    'models': [script, monitor_dep],
    'queue': [[], core_dep],
    'soundness': [simulator, [transport_dep, fsm_dep]],
    'streams': [[], monitor_dep],
    'trust': [script, fsm_dep],
    'values': [[], monitor_dep],
  }
  foreach area : ['store', 'export', 'formats', 'live', 'alert', 'control', 'web', 'fleet']
    subdir(area)
  endforeach
  foreach name, parts : units
    test(name, executable('test-' + name, 'unit/test_@0@.c'.format(name), parts[0], dependencies: [parts[1], cmocka]))
  endforeach
  executable('print-events', 'tools/print_events.c', dependencies: [transport_dep, dependency('babeltrace2')])
endif
