tool_sources += files(
  'checks.c',
  'doctor.c',
  '../../runtime/base/lock.c',
  '../../runtime/base/memory.c',
  '../../runtime/numa/machine.c',
  '../../runtime/numa/placement.c',
)
