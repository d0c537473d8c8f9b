runtime_sources += files(
  'cause.c', 'clock.c', 'fence.c', 'lock.c', 'memory.c', 'options.c', 'slab.c', 'text.c', 'wheel.c',
)
