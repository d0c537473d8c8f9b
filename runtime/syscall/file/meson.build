runtime_sources += files(
  'descriptors.c', 'files.c', 'io_call.c', 'numbers.c', 'paths.c', 'poll.c', 'select.c',
)
