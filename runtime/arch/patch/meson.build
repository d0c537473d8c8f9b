runtime_sources += files(
  'code.c', 'decode.c', 'embedded.c', 'object.c', 'patch.c', 'plan.c', 'sites.c',
)

zydis_file = run_command(cc.cmd_array(), '-print-file-name=libZydis.so', check: true).stdout().strip()
zydis_assembly = custom_target(input: ['embed_library.py', zydis_file], output: 'zydis.s',
  command: [import('python').find_installation(modules: ['elftools']), '@INPUT@', '@OUTPUT@',
    'ZydisDecoderInit', 'ZydisDecoderDecodeInstruction'])
embedded_zydis = declare_dependency(link_with: static_library('zydis', zydis_assembly))
