runtime_sources += files(
  'stats.c', 'table.c',
)
