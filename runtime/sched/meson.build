runtime_sources += files(
  'cancel.c', 'cputime.c', 'home.c', 'idle.c', 'kthread.c', 'node.c', 'pick.c', 'steal.c',
  'switch.c', 'thread.c', 'wait.c',
)
