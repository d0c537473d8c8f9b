inspect_load = executable('load', 'load.c',
  include_directories: runtime_includes,
  dependencies: dependency('threads'))
