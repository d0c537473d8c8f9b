runtime_sources += files(
  'table.c',
)
