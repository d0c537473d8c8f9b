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
    # Four carriers outnumber the cores of a small machine, which shakes out races.
    foreach carriers : ['1', 'auto', '4']
      test('-'.join(name, io, carriers), system_python,
        args: ['-B', files(script), name, weft, bench_pthread, io, carriers],
        depends: libweft,
        suite: 'apps',
        timeout: 300)
    endforeach
  endforeach

  if 'durability' not in left_out
    test('durability-' + io, system_python,
      args: ['-B', files('database.py'), 'durability', weft, bench_pthread, io, 'auto'],
      depends: libweft,
      suite: 'apps',
      timeout: 300)
  endif
endforeach
