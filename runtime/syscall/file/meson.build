runtime_sources += files(
  'descriptors.c', 'fanotify.c', 'fd_alloc.c', 'files.c', 'io_call.c', 'paths.c', 'poll.c',
  'remainder.c', 'select.c', 'signalfd.c', 'signalfd_edges.c', 'signalfd_poll.c',
  'signalfd_record.c',
)
