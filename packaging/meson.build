# What "meson install" puts beside the program.
prefix = get_option('prefix')
data = get_option('datadir') / 'gapwatch'
manual = get_option('datadir') / 'doc/gapwatch'
settings = prefix / get_option('sysconfdir') / 'gapwatch'

if meson.can_run_host_binaries()
  foreach what, where : {
    'man': ['gapwatch.1', get_option('mandir') / 'man1'],
    'bash': ['gapwatch', get_option('datadir') / 'bash-completion/completions'],
  }
    custom_target(
      what,
      output: where[0],
      command: [gapwatch, 'generate', what],
      capture: true,
      install: true,
      install_dir: where[1],
    )
  endforeach
endif

configure_file(
  input: '../configs/gapwatch.service',
  output: 'gapwatch.service',
  command: [
    'sed',
    's|/usr/bin/gapwatch|@0@|; s|/etc/gapwatch|@1@|'.format(prefix / get_option('bindir') / 'gapwatch', settings),
    '@INPUT@',
  ],
  capture: true,
  install_dir: 'lib/systemd/system',
)

install_subdir('../configs', install_dir: data, strip_directory: true, exclude_files: ['gapwatch.service'])
install_subdir('../docs', install_dir: manual)
install_data('../README.md', '../CHANGELOG.md', install_dir: manual)
meson.add_install_script('install-settings', meson.project_source_root() / 'configs/gapwatch.yaml', settings)
