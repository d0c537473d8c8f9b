runtime_sources += files(
  'activate.c', 'clocks.c', 'description.c', 'locks.c', 'obstacle.c', 'sanitizer.c',
)
