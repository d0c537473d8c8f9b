runtime_sources += files(
  'mappings.c', 'stack_calls.c',
)
