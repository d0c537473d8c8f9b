# The runtime with ThreadSanitizer's hooks, which lead to the meter. `./dev bench sharing` builds it.
metered = {
  'include_directories': runtime_includes,
  'gnu_symbol_visibility': 'hidden',
  'build_by_default': false,
}
shared_library('weft-metered', 'meter.c', kwargs: metered,
  c_args: runtime_arguments,
  link_whole: static_library('metered', runtime_sources, runtime_sources_apart, kwargs: metered,
    c_args: runtime_arguments + ['-fsanitize=thread', '-Wno-tsan',
      '--param=tsan-instrument-func-entry-exit=0']),
  dependencies: runtime_dependencies,
  link_args: runtime_link_arguments)

executable('independent', 'independent.c', dependencies: dependency('threads'),
  include_directories: include_directories('../../compat'))
