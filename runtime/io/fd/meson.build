runtime_sources += files(
  'descriptor.c', 'hidden.c', 'room.c',
)
