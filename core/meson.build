core_needs = [threads]
core_lib = static_library(
  'core',
  files(
    'alloc.c',
    'cgroup.c',
    'error.c',
    'event.c',
    'file.c',
    'invariant.c',
    'map.c',
    'queue.c',
    'text.c',
    'thread.c',
  ),
  include_directories: root,
  dependencies: core_needs,
)
core_dep = declare_dependency(link_with: core_lib, include_directories: root, dependencies: core_needs)
