runtime_sources += files(
  'poller.c', 'pool.c', 'readiness.c', 'ring.c',
)
