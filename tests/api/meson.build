api_includes = [api_program['include_directories'], compat_case['include_directories']]
api_standards = found['C++'] ? ['cpp_std=c++20'] : []
api_test = {
  'include_directories': api_includes,
  'dependencies': [dependency('threads'), cc.find_library('util')],
  'link_with': libweft,
  'override_options': api_standards,
}
# A tail call that ends in free() would seem to come from libweft.
if found['C++']
  api_test += {'cpp_args': ['-fno-optimize-sibling-calls', '-O1']}
endif
api_allocators = {}
foreach prefix : ['__libc_', '__interceptor_']
  api_allocators += {prefix: static_library('api' + prefix + 'allocations', 'allocations.c',
    c_args: ['-fno-builtin', '-O2', '-DNEXT="@0@"'.format(prefix)], include_directories: api_includes)}
endforeach
dormant = executable('dormant', 'dormant.c', include_directories: api_includes)

# Without optimization, which halves the time to build. Any report ends the program.
api_sanitizers = {}
foreach name : ['address', 'thread']
  flags = ['-fsanitize=' + name, '-O0', '-g1']
  api_sanitizers += {name: {'c_args': flags, 'link_args': flags}}
  if found['C++']
    api_sanitizers += {name: api_sanitizers[name] + {'cpp_args': flags}}
  endif
endforeach
sanitizer_settings = ['TSAN_OPTIONS=halt_on_error=1 atexit_sleep_ms=0',
  'ASAN_OPTIONS=detect_stack_use_after_return=1']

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

foreach source : ['tasks.c', 'channels.c', 'contexts.c', 'groups.c', 'coroutines.c', 'properties.c',
    'ordering.c', 'exceptions.cc', 'cxx.cc']
  name = source.split('.')[0]
  if name in left_out
    continue
  endif
  program = executable(name, source, link_whole: api_allocators['__libc_'], kwargs: api_test)
  foreach setting, environment : api_settings
    test(name + ', ' + setting, program, env: environment, suite: 'api', timeout: 150)
  endforeach
  test(name + ', dormant', dormant, args: program, suite: 'api', timeout: 150)
  foreach sanitizer, flags : api_sanitizers
    program = executable(name + '-' + sanitizer, source,
      link_whole: api_allocators['__interceptor_'], kwargs: api_test + flags)
    test(name + ', ' + sanitizer + ' sanitizer', setarch, args: ['-R', program],
      env: sanitizer_settings, suite: 'api', timeout: 150)
  endforeach
endforeach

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
  cxx_program = api_program + {'override_options': api_standards, 'cpp_args': '-g1'}
  programs = [executable('bench-cxx', 'bench_cxx.cc', kwargs: cxx_program)]
  alias_target('bench-cxx', programs[0])
  examples = meson.project_source_root() / 'examples/api'
  cxx_examples = ['bounded_fan_out.cc', 'http_fan_out.cc', 'worker_pool.cc']
  foreach source : cxx_examples
    programs += executable('plain-' + source.underscorify(), examples / source,
      kwargs: cxx_program + {'cpp_args': ['-O0', '-g1']})
  endforeach
  foreach sanitizer, flags : api_sanitizers
    foreach name : api_example_names + 'curl_server' + cxx_examples
      source = name.endswith('.cc') ? name : name + '.c'
      programs += executable(sanitizer + '-' + source.underscorify(), examples / source,
        dependencies: name == 'curl_server' ? libcurl : [], kwargs: cxx_program + flags)
    endforeach
  endforeach
  test('programs', system_python,
    args: [files('programs.py'), meson.project_build_root()],
    env: sanitizer_settings + ('HAS_BPF=' + has_bpf.to_string()),
    depends: [
      api_examples,
      bench_api,
      dormant,
      executable('waiting', 'waiting.c', kwargs: api_test),
      programs,
      weft,
      weft_inspect,
    ],
    suite: 'api',
    timeout: 300)
endif

if 'outside' not in left_out
  test('outside', system_python, args: [files('outside.py'), meson.project_build_root()],
    env: {'VERSION': meson.project_version()},
    depends: [weft, weft_inspect, libweft, gdb_script, command_pages], suite: 'api', timeout: 300)
endif
