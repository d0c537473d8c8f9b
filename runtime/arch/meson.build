runtime_sources += files(
  'code.c', 'cpu.c', 'entry.S', 'guarded.S', 'handover.S', 'interrupt.c', 'object.c', 'patch.c',
  'plan.c', 'sigframe.c', 'stacks.S', 'vectors.c',
)
