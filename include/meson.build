install_headers(
  'weft/base.h',
  'weft/chan.h',
  'weft/context.h',
  'weft/coro.h',
  'weft/future.h',
  'weft/gen.h',
  'weft/group.h',
  'weft/select.h',
  'weft/task.h',
  'weft/weft.h',
  subdir: 'weft')
