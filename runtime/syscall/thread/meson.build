runtime_sources += files(
  'credentials.c', 'identity.c', 'kernel_state.c', 'process.c', 'thread.c', 'thread_ids.c',
)
