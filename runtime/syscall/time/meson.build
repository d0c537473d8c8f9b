runtime_sources += files(
  'time.c',
)
