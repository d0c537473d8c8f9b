runtime_sources += files(
  'cancel.c', 'cputime.c', 'home.c', 'idle.c', 'ids.c', 'limits.c', 'pick.c',
  'stack_region.c', 'stacks.c', 'steal.c', 'switch.c', 'thread.c', 'topology.c', 'wait.c',
  'wheel.c',
)
