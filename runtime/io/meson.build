runtime_sources += files(
  'batch.c', 'closing.c', 'headroom.c', 'poll_safety.c', 'poller.c', 'pool.c', 'reopening.c',
  'ring.c',
)
