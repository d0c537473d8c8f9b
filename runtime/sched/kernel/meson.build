runtime_sources += files(
  'keeper.c', 'killed.c', 'kthread.c', 'monitor.c', 'promote.c', 'supply.c',
)
