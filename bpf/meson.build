# Defines trace_skeleton, if the tools to build it are there.
bpf_clang = find_program('clang', required: get_option('bpf'))
bpftool = find_program('bpftool', dirs: '/usr/sbin', required: get_option('bpf'))
libbpf = dependency('libbpf', version: '>= 1.0', required: get_option('bpf'))
# For the profiles that the tool writes.
protoc_c = find_program('protoc-c', required: get_option('bpf'))
protobuf_c = dependency('libprotobuf-c', required: get_option('bpf'))
zlib = dependency('zlib', required: get_option('bpf'))
has_bpf = true
foreach need : [bpf_clang, bpftool, libbpf, protoc_c, protobuf_c, zlib]
  has_bpf = has_bpf and need.found()
endforeach
if not has_bpf
  subdir_done()
endif

# Distributions with several architectures keep <asm/*.h> where a BPF target does not look.
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()

trace_object = custom_target('trace.bpf.o',
  input: 'trace.bpf.c',
  output: 'trace.bpf.o',
  depfile: 'trace.bpf.d',
  command: [
    bpf_clang, '-target', 'bpf', '-mcpu=v3', '-std=gnu11', '-O2', '-g', '-D__TARGET_ARCH_x86',
    '-Wall', '-Wextra', get_option('werror') ? ['-Werror'] : [],
    '-I' + meson.project_source_root() / 'runtime',
    '-idirafter', '/usr/include' / multiarch,
    '-idirafter', libbpf.get_variable('includedir'),
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ])

# Linking drops the DWARF, and keeps the BTF.
trace_linked = custom_target('trace.linked.o',
  input: trace_object,
  output: 'trace.linked.o',
  command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'])

trace_skeleton = declare_dependency(
  sources: custom_target('trace.skel.h',
    input: trace_linked,
    output: 'trace.skel.h',
    command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', 'trace_bpf'],
    capture: true),
  include_directories: include_directories('.', is_system: true),
  dependencies: libbpf)
