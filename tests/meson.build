if get_option('workloads')
  # lttng-ust's macros are GNU C, and its threads are not ours to sanitize.
  foreach name, source : {'worker-pool': 'worker_pool.c', 'late': 'late.c'}
    executable(
      name,
      'workloads' / source,
      include_directories: root,
      dependencies: [dependency('lttng-ust', version: '>=2.13', include_type: 'system'), cc.find_library('dl'), threads],
      override_options: ['c_std=gnu11', 'b_sanitize=none', 'b_lto=false'],
    )
  endforeach
endif

simulator = files('support/simulator.c', 'support/tracer.c')
if get_option('workloads')
  executable('synthesize', 'tools/synthesize.c', simulator, dependencies: core_dep)
endif

if get_option('tests')
  cmocka = dependency('cmocka')
  script = files('support/script.c')
  store_run = files('support/run.c') + simulator
  # Each test links only what it needs, so a call from fsm/ into libuv or transport/ breaks the build.
  units = {
    'alerts': [[], monitor_dep],
    'best': [script, monitor_dep],
    'cgroup': [[], core_dep],
    'churn': [simulator, monitor_dep],
    'ctf': [[], monitor_dep],
    'kernel': [script, fsm_dep],
    'metrics': [[], monitor_dep],
    'models': [script, monitor_dep],
    'pace': [[], transport_dep],
    'positions': [simulator, transport_dep],
    'queue': [[], core_dep],
    'replay': [store_run, monitor_dep],
    'segments': [simulator, monitor_dep],
    'sizing': [[], monitor_dep],
    'soundness': [simulator, [transport_dep, fsm_dep]],
    'splice': [simulator, transport_dep],
    'stays': [store_run, monitor_dep],
    'store': [store_run, monitor_dep],
    'storefaults': [store_run, monitor_dep],
    'streams': [[], monitor_dep],
    'trust': [script, fsm_dep],
    'values': [[], monitor_dep],
    'viewer': [[], transport_dep],
    'words': [[], monitor_dep],
  }
  if 'fleet' in features
    units += {'fleet': [[], monitor_dep]}
  endif
  if 'web' in features
    units += {'feed': [[], monitor_dep]}
  endif
  foreach name, parts : units
    test(name, executable('test-' + name, 'unit/test_@0@.c'.format(name), parts[0], dependencies: [parts[1], cmocka]))
  endforeach

  executable('batch-of', 'tools/batch_of.c', store_run, dependencies: monitor_dep)
  executable('print-events', 'tools/print_events.c', dependencies: [transport_dep, dependency('babeltrace2')])
  executable('to-ctf2', 'tools/to_ctf2.c', dependencies: transport_dep)

  # These are preloaded, or have a library preloaded into them.
  unsanitized = ['b_sanitize=none', 'b_lto=false']
  shared_module('failing-malloc', 'tools/failing_malloc.c', dependencies: cc.find_library('dl'), override_options: unsanitized)
  shared_module('pausing-connect', 'tools/pausing_connect.c', override_options: unsanitized)
  executable('lockers', 'workloads/lockers.c', dependencies: threads, override_options: unsanitized)

  subdir('fuzz')
endif
