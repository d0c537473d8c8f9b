runtime_sources += files(
  'keeper.c', 'kthread.c', 'monitor.c', 'promote.c',
)
