runtime_sources += files(
  'messages.c', 'sockets.c', 'splice.c', 'transfer.c', 'vector_attempt.c',
)
