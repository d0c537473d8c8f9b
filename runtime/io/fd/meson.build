runtime_sources += files(
  'descriptor.c', 'hidden.c', 'kinds.c', 'readiness.c', 'shared_table.c',
)
