# Each subfolder adds its subcommands to these.
tool_sources = files('main.c', 'launch.c', 'program.c', 'run.c')
tool_sources += files('../runtime/base/options.c', '../runtime/base/text.c')
tool_dependencies = [dependency('libelf', static: true)]

subdir('doctor')
subdir('inspect')

libdir_from_bindir = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', get_option('prefix') / get_option('bindir'),
  get_option('prefix') / get_option('libdir'), check: true).stdout().strip()

weft = executable('weft', tool_sources,
  c_args: [
    '-DWEFT_PACKAGE_VERSION="@0@"'.format(meson.project_version()),
    '-DWEFT_LIBDIR_FROM_BINDIR="@0@"'.format(libdir_from_bindir),
    '-DWEFT_LIBRARY_NAME="@0@"'.format(fs.name(libweft.full_path())),
  ],
  include_directories: runtime_includes,
  dependencies: tool_dependencies,
  # The loader, and each shared library, would add a tenth of a millisecond to every launch.
  link_args: '-static-pie',
  install: true)
