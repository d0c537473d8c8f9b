runtime_sources += files(
  'filter.c', 'stats.c',
)
