runtime_sources += files(
  'cancel.c', 'cputime.c', 'home.c', 'idle.c', 'node.c', 'pick.c', 'poll_set.c', 'steal.c',
  'switch.c', 'thread.c', 'thrift.c', 'wait.c',
)
