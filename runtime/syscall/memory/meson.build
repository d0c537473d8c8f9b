runtime_sources += files(
  'address_space.c', 'mappings.c', 'stack_calls.c',
)
