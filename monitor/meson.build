# Each folder adds its files and its libraries.
monitor_needs = [transport_dep, fsm_dep, libyaml, libsystemd, threads]
monitor_sources = []
foreach folder : [
  'settings', 'process', 'records', 'format', 'model', 'stays', 'analysis', 'output', 'store', 'advice', 'answers', 'alert',
  'notify', 'session', 'incidents', 'export',
] + features + ['app', 'commands', 'cli']
  subdir(folder)
endforeach
monitor_lib = static_library('monitor', monitor_sources, include_directories: root, dependencies: monitor_needs)
monitor_dep = declare_dependency(link_with: monitor_lib, include_directories: root, dependencies: monitor_needs)
