runtime_sources += files(
  'activate.c', 'clocks.c', 'description.c', 'locks.c', 'sanitizer.c',
)
