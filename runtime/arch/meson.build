runtime_sources += files(
  'code.c', 'compat.c', 'compat_entry.S', 'cpu.c', 'entry.S', 'guarded.S', 'handover.S',
  'interrupt.c', 'object.c', 'patch.c',
  'plan.c', 'rseq.c', 'sigframe.c', 'sites.c', 'stacks.S', 'vectors.c',
)
