runtime_sources += files(
  'time.c', 'timers.c',
)
