runtime_sources += files(
  'ids.c', 'keeper.c', 'killed.c', 'limits.c', 'monitor.c', 'promote.c', 'roster.c', 'supply.c',
)
