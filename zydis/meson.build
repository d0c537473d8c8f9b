zydis_file = run_command(cc.cmd_array(), '-print-file-name=libZydis.so', check: true).stdout().strip()
zydis_image = custom_target(input: ['embed_library.py', zydis_file], output: 'zydis.s',
  command: [import('python').find_installation(modules: ['elftools']), '@INPUT@', '@OUTPUT@',
    'ZydisDecoderInit', 'ZydisDecoderDecodeInstruction'])
embedded_zydis = declare_dependency(link_with: static_library('zydis', 'embedded.c', zydis_image,
  c_args: runtime_arguments + '-DZYDIS_STATIC_BUILD',
  include_directories: runtime_includes,
  gnu_symbol_visibility: 'hidden'))
