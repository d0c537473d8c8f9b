tool_sources += files(
  'checks.c',
  'doctor.c',
  '../../runtime/base/lock.c',
  '../../runtime/base/memory.c',
  '../../runtime/sched/machine.c',
  '../../runtime/sched/placement.c',
)
