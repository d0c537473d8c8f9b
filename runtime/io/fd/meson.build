runtime_sources += files(
  'descriptor.c', 'hidden.c', 'readiness.c', 'shared_table.c',
)
