fsm_needs = [core_dep, libm]
fsm_lib = static_library(
  'fsm',
  files(
    'engine.c',
    'guard.c',
    'holes.c',
    'kernel/account.c',
    'kernel/activity.c',
    'kernel/bind.c',
    'kernel/describe.c',
    'kernel/kernel.c',
    'kernel/machines.c',
    'kernel/occupancy.c',
    'kernel/sched.c',
    'kernel/threads.c',
    'machine.c',
    'timeline.c',
    'tracker.c',
    'user.c',
    'window.c',
  ),
  include_directories: root,
  dependencies: fsm_needs,
)
fsm_dep = declare_dependency(link_with: fsm_lib, include_directories: root, dependencies: fsm_needs)
