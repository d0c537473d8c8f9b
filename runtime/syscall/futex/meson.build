runtime_sources += files(
  'futex.c', 'futex2.c', 'futex_pi.c', 'futex_table.c', 'robust.c',
)
