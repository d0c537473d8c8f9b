api_test_support = static_library('api_test_support', 'allocations.c',
  c_args: '-fno-builtin',
  include_directories: [api_program['include_directories'], compat_case['include_directories']])
api_test = {
  'include_directories': [api_program['include_directories'], compat_case['include_directories']],
  'dependencies': [dependency('threads'), cc.find_library('util')],
  'link_with': libweft,
  'link_whole': api_test_support,
}

# Linking is enough, and preloading as well must do no harm.
api_settings = {
  'default': [],
  'epoll, one carrier, preloaded': [
    'WEFT_IO=epoll',
    'WEFT_CARRIERS=1',
    'LD_PRELOAD=' + libweft.full_path(),
  ],
  'chaos': ['WEFT_CHAOS=1', 'WEFT_CARRIERS=6'],
}

foreach name : ['tasks', 'channels', 'contexts', 'groups', 'coroutines', 'properties']
  program = executable(name, name + '.c', kwargs: api_test)
  foreach setting, environment : api_settings
    test(name + ', ' + setting, program, env: environment, suite: 'api', timeout: 150)
  endforeach
endforeach
test('dormant', executable('dormant', 'dormant.c', kwargs: api_test), suite: 'api', timeout: 150)

foreach source, standard : {'header.c': 'c_std=c11', 'header_cxx.cc': 'cpp_std=c++17'}
  name = source.split('.')[0]
  if name in left_out
    continue
  endif
  program = executable(name, source,
    override_options: [standard, 'warning_level=3', 'werror=true'],
    kwargs: api_program)
  test(name, program, suite: 'api', timeout: 90)
endforeach

# `ninja bench-api` builds the benchmark, which is not a test.
bench_api = executable('bench-api', 'bench.c',
  include_directories: [api_program['include_directories'], '../../examples/api'],
  link_with: libweft)
alias_target('bench-api', bench_api)

if 'programs' not in left_out
  test('programs', system_python,
    args: [files('programs.py'), meson.project_build_root()],
    env: {'HAS_BPF': has_bpf.to_string()},
    depends: [
      api_examples,
      bench_api,
      executable('waiting', 'waiting.c', kwargs: api_test),
      weft,
      weft_inspect,
    ],
    suite: 'api',
    timeout: 300)
endif
