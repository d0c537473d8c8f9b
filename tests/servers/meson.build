server_classes = custom_target('server_classes',
  input: 'Server.java',
  output: 'classes',
  command: [find_program('javac'), '-Xlint', '-Werror', '-d', '@OUTPUT@', '@INPUT@'])
rust_threads = custom_target('rust_threads',
  input: 'threads.rs',
  output: 'threads',
  command: [find_program('/usr/bin/rustc'), '--edition=2021', '-Dwarnings', '-O', '-o', '@OUTPUT@',
    '@INPUT@'])
openmp = executable('openmp', 'openmp.c', dependencies: dependency('openmp'))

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
  foreach io, carriers : {'uring': 'auto', 'epoll': '4'}
    test('-'.join(name, io), system_python,
      args: ['-B', files(script), name, weft, bench_pthread, io, carriers],
      env: {'PYTHONPATH': meson.current_source_dir() / '../apps', 'BUILT': meson.current_build_dir()},
      depends: [libweft, server_classes, rust_threads, openmp],
      suite: 'servers',
      timeout: 300)
  endforeach
endforeach
