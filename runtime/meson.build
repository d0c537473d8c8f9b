# Vector registers and TLS belong to the program, so the runtime's code uses neither.
runtime_arguments = [
  '-mgeneral-regs-only',
  '-fno-stack-protector',
  '-fcf-protection=none',
  '-U_FORTIFY_SOURCE',
]
runtime_includes = include_directories('.', '../include')
zydis = cc.find_library('Zydis')

runtime_sources = files(run_command('sh', '-c', 'ls */*.[cS]', check: true).stdout().split())

libweft = shared_library('weft', runtime_sources,
  c_args: runtime_arguments,
  include_directories: runtime_includes,
  # liburing is linked in and hidden, since the program may bring its own.
  dependencies: [cc.find_library('uring', static: true), zydis],
  gnu_symbol_visibility: 'hidden',
  link_args: [
    '-Wl,-z,initfirst,-z,now,-z,nodelete',
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  ],
  link_depends: 'exports.map',
  soversion: 0,
  install: true)

# Makes the name that people preload a target that ninja knows.
custom_target(output: 'libweft.so', input: libweft, command: ['ln', '-sf', '@PLAINNAME@', '@OUTPUT@'])

# gdb loads this with the library: from its own folder under /usr, and elsewhere from beside it.
library_folder = get_option('prefix') / get_option('libdir')
gdb_script = fs.copyfile('../tools/gdb/weft-gdb.py', fs.name(libweft.full_path()) + '-gdb.py',
  install: true,
  install_dir: get_option('prefix') == '/usr' ? 'share/gdb/auto-load' + library_folder : library_folder)
