runtime_sources += files(
  'alarm.c', 'chan.c', 'choice.c', 'context.c', 'coro.c', 'future.c', 'gen.c', 'group.c',
  'program.c', 'select.c', 'task.c', 'watch.c', 'worker.c',
)
