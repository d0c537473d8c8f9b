runtime_sources += files(
  'alarm.c', 'chan.c', 'choice.c', 'context.c', 'coro.c', 'future.c', 'gen.c', 'group.c',
  'program.c', 'select.c', 'starter.c', 'task.c', 'timer.c', 'watch.c', 'worker.c',
)
