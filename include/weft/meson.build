version_parts = meson.project_version().split('.')
configure_file(input: 'version.h.in', output: 'version.h',
  configuration: {
    'VERSION': meson.project_version(),
    'MAJOR': version_parts[0],
    'MINOR': version_parts[1],
    'PATCH': version_parts[2],
  },
  install_dir: get_option('includedir') / 'weft')

install_headers(
  'base.h', 'chan.h', 'context.h', 'coro.h', 'future.h', 'gen.h', 'group.h', 'select.h', 'task.h',
  'timer.h', 'weft.h',
  'base.hpp', 'chan.hpp', 'context.hpp', 'coro.hpp', 'future.hpp', 'gen.hpp', 'group.hpp',
  'select.hpp', 'task.hpp', 'timer.hpp', 'weft.hpp',
  subdir: 'weft')
