# scripts/fuzz builds with libFuzzer. Any other build gets a program that replays inputs.
has_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')
# Only libFuzzer calls it, but every build compiles it, so that it is checked like the rest.
mutator = static_library('mutator', 'mutate.c', dependencies: monitor_dep.partial_dependency(compile_args: true, includes: true))
executable(
  'fuzz',
  files('analysis.c', 'fuzz.c', 'live.c', 'metadata.c', 'store.c'),
  has_libfuzzer ? [] : files('replay.c'),
  link_whole: has_libfuzzer ? mutator : [],
  c_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  link_args: has_libfuzzer ? '-fsanitize=fuzzer' : [],
  dependencies: monitor_dep,
)
