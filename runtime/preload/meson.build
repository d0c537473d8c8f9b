runtime_sources += files(
  'activate.c', 'clocks.c', 'description.c', 'early_filter.c', 'libc_symbols.c', 'lock_all.c',
  'locks.c', 'obstacle.c', 'sanitizer.c', 'selection.c', 'unit_filter.c',
)
