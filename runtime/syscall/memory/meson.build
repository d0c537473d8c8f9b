runtime_sources += files(
  'mappings.c', 'room.c', 'stack_calls.c',
)
