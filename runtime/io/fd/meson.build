runtime_sources += files(
  'closing.c', 'descriptor.c', 'hidden.c', 'room.c', 'shared_table.c', 'watching.c',
)
