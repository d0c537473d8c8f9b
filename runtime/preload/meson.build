runtime_sources += files(
  'activate.c', 'clocks.c', 'description.c', 'early_filter.c', 'libc_symbols.c', 'lock_all.c',
  'locks.c', 'obstacle.c', 'rseq_users.c', 'sanitizer.c', 'selection.c', 'symbol_table.c',
  'timeouts.c', 'unit_filter.c',
)
