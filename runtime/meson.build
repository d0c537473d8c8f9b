runtime_sources = []
subdir('base')
subdir('arch')
subdir('arch/compat')
subdir('arch/patch')
subdir('numa')
subdir('stack')
subdir('sched/base')
subdir('sched')
subdir('sched/kernel')
subdir('io')
subdir('io/fd')
subdir('syscall')
subdir('syscall/call')
subdir('syscall/thread')
subdir('syscall/futex')
subdir('syscall/memory')
subdir('syscall/time')
subdir('syscall/signal')
subdir('syscall/file')
subdir('syscall/net')
subdir('syscall/proc')
subdir('api/host')
subdir('api')
subdir('preload')

# Link-time optimization would lose the string routines, which the compiler calls on its own, copy
# the probes, and drop the constructor's arguments.
runtime_sources_apart = files('base/string.c', 'sched/trace.c', 'preload/start.c')
runtime_apart = static_library('apart', runtime_sources_apart,
  c_args: runtime_arguments,
  include_directories: runtime_includes,
  gnu_symbol_visibility: 'hidden')

# These are linked in and hidden, since the program may bring its own.
runtime_dependencies = [cc.find_library('uring', static: true), embedded_zydis]
runtime_link_arguments = [
  '-Wl,-z,initfirst,-z,now,-z,nodelete',
  '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
]

libweft = shared_library('weft', runtime_sources,
  c_args: runtime_arguments + '-flto',
  include_directories: runtime_includes,
  link_whole: runtime_apart,
  dependencies: runtime_dependencies,
  gnu_symbol_visibility: 'hidden',
  link_args: runtime_arguments + runtime_link_arguments + '-flto' +
    cc.get_supported_link_arguments('-flto-partition=one'),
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
