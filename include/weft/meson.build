install_headers(
  'base.h', 'chan.h', 'context.h', 'coro.h', 'future.h', 'gen.h', 'group.h', 'select.h', 'task.h',
  'timer.h', 'version.h', 'weft.h',
  'base.hpp', 'chan.hpp', 'context.hpp', 'coro.hpp', 'future.hpp', 'gen.hpp', 'group.hpp',
  'select.hpp', 'task.hpp', 'timer.hpp', 'weft.hpp',
  subdir: 'weft')
