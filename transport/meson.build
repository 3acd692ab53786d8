transport_needs = [core_dep, libm, libuv]
transport_sources = files(
  'closing.c',
  'intake.c',
  'lineage.c',
  'loss.c',
  'merge.c',
  'position.c',
  'stream.c',
  'succession.c',
  'tournament.c',
  'trace.c',
  'trim.c',
)
foreach folder : ['ctf', 'folder', 'splice', 'live', 'babeltrace', 'copy', 'handover', 'control']
  subdir(folder)
endforeach
transport_lib = static_library('transport', transport_sources, include_directories: root, dependencies: transport_needs)
transport_dep = declare_dependency(link_with: transport_lib, include_directories: root, dependencies: transport_needs)
