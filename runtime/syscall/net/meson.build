runtime_sources += files(
  'at_once.c', 'brief_call.c', 'messages.c', 'reply.c', 'socket_options.c', 'sockets.c',
  'splice.c', 'transfer.c', 'vector_attempt.c',
)
