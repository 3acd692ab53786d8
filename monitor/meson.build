monitor_needs = [transport_dep, fsm_dep, libyaml, threads]
monitor_lib = static_library(
  'monitor',
  files(
    'cli/options.c',
    'cli/values.c',
    'commands/analyze.c',
    'commands/list.c',
    'commands/relay.c',
    'commands/watch.c',
    'model/guards.c',
    'model/model.c',
    'model/yaml_file.c',
    'output/human.c',
    'output/json.c',
    'output/output.c',
    'output/text.c',
    'output/verdict.c',
    'output/words.c',
    'output/writer.c',
    'source/alerts.c',
    'source/source.c',
    'source/tally.c',
  ),
  include_directories: root,
  dependencies: monitor_needs,
)
monitor_dep = declare_dependency(link_with: monitor_lib, include_directories: root, dependencies: monitor_needs)
