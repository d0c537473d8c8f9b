project('weft', 'c',
  version: run_command('sed', '-n', 's/^#define WEFT_VERSION "\\(.*\\)"/\\1/p',
    'include/weft/version.h', check: true).stdout().strip(),
  license: 'MIT',
  meson_version: '>= 1.0.0',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2'])

if host_machine.system() != 'linux' or host_machine.cpu_family() != 'x86_64'
  error('weft runs on x86-64 Linux only')
endif

cc = meson.get_compiler('c')
zydis = cc.find_library('Zydis')
fs = import('fs')
add_project_arguments('-D_GNU_SOURCE', language: 'c')

# Vector registers and TLS belong to the program, so the runtime's code uses neither.
runtime_arguments = [
  '-mgeneral-regs-only',
  '-fno-stack-protector',
  '-fcf-protection=none',
  '-U_FORTIFY_SOURCE',
]
runtime_includes = include_directories('runtime', 'include')

subdir('zydis')
subdir('runtime')
subdir('include')
subdir('bpf')
subdir('tools')
subdir('examples')
subdir('packaging')
alias_target('product', libweft, gdb_script, weft, weft_inspect, example_server)

left_out = {}
if not has_bpf and get_option('bpf').auto()
  left_out += {'weft trace': 'needs clang, bpftool, libbpf'}
endif
if not help2man.found() and get_option('man').auto()
  left_out += {'manual pages of subcommands': 'needs help2man'}
endif
cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  subdir('tests')
elif get_option('tests').auto()
  left_out += {'every test': 'needs cmocka'}
endif
summary(left_out, section: 'Left out')
