# Each part adds its files and its libraries.
monitor_needs = [transport_dep, fsm_dep, libyaml, libsystemd, threads]
monitor_sources = files(
  'app.c',
  'cli/help.c',
  'cli/options.c',
  'loop.c',
  'parts.c',
)
foreach part : ['settings', 'process', 'records', 'format', 'model', 'analysis', 'output', 'store', 'advice', 'answers',
  'notify', 'alert', 'session', 'export', 'config', 'commands', 'manual'] + features
  subdir(part)
endforeach
monitor_lib = static_library('monitor', monitor_sources, include_directories: root, dependencies: monitor_needs)
monitor_dep = declare_dependency(link_with: monitor_lib, include_directories: root, dependencies: monitor_needs)
