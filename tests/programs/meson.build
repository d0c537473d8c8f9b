apps = {
  'mariadb': 'database.py',
  'python_http': 'web.py',
  'pthread_http': 'web.py',
  'pthread_workloads': 'batch.py',
  'pigz': 'batch.py',
}

foreach io : ['uring', 'epoll']
  foreach name, script : apps
    if name in left_out
      continue
    endif
    foreach carriers : ['1', 'auto']
      test('-'.join(name, io, carriers), system_python,
        args: ['-B', files(script), name, weft, bench_pthread, io, carriers],
        depends: libweft,
        suite: 'programs',
        timeout: 300)
    endforeach
    # With no lease, the bound on kernel threads is at its tightest. Four carriers outnumber the
    # cores of a small machine, which shakes out races.
    test('-'.join(name, io, 'virtual'), system_python,
      args: ['-B', files(script), name, weft, bench_pthread, io, '4', 'virtual'],
      depends: libweft,
      suite: 'programs',
      timeout: 300)
  endforeach

  if 'mariadb' not in left_out
    test('flips-' + io, system_python,
      args: ['-B', files('database.py'), 'flips', weft, bench_pthread, io, 'auto'],
      depends: [libweft, weft_inspect],
      suite: 'programs',
      timeout: 300)
  endif

  if 'durability' not in left_out
    test('durability-' + io, system_python,
      args: ['-B', files('database.py'), 'durability', weft, bench_pthread, io, 'auto'],
      depends: libweft,
      suite: 'programs',
      timeout: 300)
  endif
endforeach

built = {}
if 'java' not in left_out
  built += {'java': custom_target('server_classes',
    input: 'Server.java',
    output: 'classes',
    command: ['javac', '-Xlint', '-Werror', '-d', '@OUTPUT@', '@INPUT@'])}
endif
if 'rust' not in left_out
  built += {'rust': custom_target('rust_threads',
    input: 'threads.rs',
    output: 'threads',
    command: ['/usr/bin/rustc', '--edition=2021', '-Dwarnings', '-O', '-o', '@OUTPUT@', '@INPUT@'])}
endif
if 'openmp' not in left_out
  built += {'openmp': executable('openmp', 'openmp.c', dependencies: openmp_runtime)}
endif

servers = {
  'java': 'runtimes.py',
  'rust': 'runtimes.py',
  'openmp': 'runtimes.py',
  'apache': 'proxies.py',
  'varnish': 'proxies.py',
  'memcached': 'stores.py',
  'redis': 'stores.py',
  'mariadb_jemalloc': 'stores.py',
}

foreach name, script : servers
  if name in left_out
    continue
  endif
  foreach label, configuration : {
    'uring': ['uring', 'auto'],
    'epoll-virtual': ['epoll', '4', 'virtual'],
  }
    test('-'.join(name, label), system_python,
      args: ['-B', files(script), name, weft, bench_pthread, configuration],
      env: {'BUILT': meson.current_build_dir()},
      depends: [libweft, weft_inspect, built.get(name, [])],
      suite: 'programs',
      timeout: 300)
  endforeach
endforeach
