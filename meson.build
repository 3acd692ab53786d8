project(
  'gapwatch',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DGW_VERSION="@0@"'.format(meson.project_version()), language: 'c')
add_project_arguments(
  cc.get_supported_arguments(
    '-Wconversion',
    '-Wformat=2',
    '-Wimplicit-fallthrough',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wundef',
    '-Wvla',
    '-Wwrite-strings',
    # A member that is left out is zero, which is its default.
    '-Wno-missing-field-initializers',
  ),
  language: 'c',
)

root = include_directories('.')
libm = cc.find_library('m', required: false)
libsystemd = dependency('libsystemd')
libuv = dependency('libuv')
libyaml = dependency('yaml-0.1')
threads = dependency('threads')

libmicrohttpd = dependency('libmicrohttpd', required: get_option('web'))
ncurses = dependency('ncursesw', required: get_option('top'))
libnats = dependency('libnats', required: get_option('fleet'))
features = []
left_out = []
foreach feature, library : {'web': libmicrohttpd, 'top': ncurses, 'fleet': libnats}
  if library.found()
    features += feature
    add_project_arguments('-DGW_HAS_' + feature.to_upper(), language: 'c')
  else
    left_out += feature
  endif
endforeach
if left_out != []
  add_project_arguments('-DGW_FEATURES_LEFT_OUT="@0@"'.format(', '.join(left_out)), language: 'c')
endif
add_project_arguments('-DGW_FEATURES="@0@"'.format(features == [] ? 'none' : ' '.join(features)), language: 'c')

subdir('core')
subdir('transport')
subdir('fsm')
subdir('monitor')

gapwatch = executable('gapwatch', 'monitor/cli/main.c', dependencies: monitor_dep, install: true)

subdir('packaging')
subdir('tests')
