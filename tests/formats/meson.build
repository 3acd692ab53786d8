executable('to-ctf2', 'to_ctf2.c', dependencies: transport_dep)

# scripts/fuzz builds with libFuzzer. Any other build gets a program that replays inputs.
has_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')
# Only libFuzzer calls it, but every build compiles it, so that it is checked like the rest.
mutator = static_library('mutator', '../fuzz/mutate.c', dependencies: monitor_dep.partial_dependency(compile_args: true, includes: true))
executable(
  'fuzz',
  files('../fuzz/analysis.c', '../fuzz/fuzz.c', '../fuzz/live.c', '../fuzz/metadata.c', '../fuzz/store.c'),
  has_libfuzzer ? [] : files('../fuzz/replay.c'),
  link_whole: has_libfuzzer ? mutator : [],
  c_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  link_args: has_libfuzzer ? '-fsanitize=fuzzer' : [],
  dependencies: monitor_dep,
)

shared_module(
  'failing-malloc',
  'failing_malloc.c',
  dependencies: cc.find_library('dl'),
  override_options: ['b_sanitize=none', 'b_lto=false'],
)
