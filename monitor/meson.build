# Each part adds its files and its libraries.
monitor_needs = [transport_dep, fsm_dep, libyaml, libsystemd, threads]
monitor_sources = files(
  'app.c',
  'cli/help.c',
  'cli/options.c',
  'cli/spelling.c',
  'cli/values.c',
  'loop.c',
  'parts.c',
  'presence.c',
  'source/first_pass.c',
  'source/replay.c',
  'source/source.c',
  'source/tally.c',
  'spawn.c',
)
foreach part : ['commands', 'config', 'model', 'output', 'store', 'query', 'export', 'alert', 'control', 'manual'] + features
  subdir(part)
endforeach
monitor_lib = static_library('monitor', monitor_sources, include_directories: root, dependencies: monitor_needs)
monitor_dep = declare_dependency(link_with: monitor_lib, include_directories: root, dependencies: monitor_needs)
