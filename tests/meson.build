system_python = find_program('/usr/bin/python3', 'python3')

# What only some tests need. Under -Dtests=enabled a lack is an error. Otherwise the test's name
# goes into `left_out`, which the other folders consult and the summary shows.
mariadb_programs = ['mariadbd', 'mariadb', 'mariadb-install-db', 'sysbench']
needs = {
  'apache': ['apache2'],
  'cpython': ['test.libregrtest'],
  'crash': ['eu-stack', 'gdb'],
  'cxx': ['C++'],
  'cxx_exceptions': ['C++'],
  'durability': mariadb_programs,
  'exceptions': ['C++'],
  'gdb': ['gdb'],
  'header_cxx': ['C++'],
  'installed': ['help2man', 'bash-completion'],
  'java': ['javac', 'java'],
  'mariadb': mariadb_programs,
  'mariadb_jemalloc': mariadb_programs + 'libjemalloc.so.2',
  'memcached': ['memcached'],
  'openmp': ['OpenMP'],
  'outside': ['C++', 'clang++', 'cmake'],
  'pigz': ['pigz'],
  'plan-fuzz': ['libFuzzer'],
  'programs': ['libcurl', 'C++', 'valgrind'],
  'pthread_http': ['wrk'],
  'python_http': ['wrk'],
  'redis': ['redis-server'],
  'rust': ['/usr/bin/rustc'],
  'servers': ['db_bench', 'puma', 'slapd', 'uwsgi-core', 'wrk'],
  'tools': ['tmux'],
  'trace': ['bpftrace'],
  'varnish': ['varnishd', 'varnishstat'],
}

openmp_runtime = dependency('openmp', required: false)
# The rest are programs.
found = {
  'C++': add_languages('cpp', native: false, required: false),
  'OpenMP': openmp_runtime.found(),
  'bash-completion': fs.exists('/usr/share/bash-completion/bash_completion'),
  'libcurl': libcurl.found(),
}
foreach need, probe : {
  'libFuzzer': ['sh', '-c', 'clang -fsanitize=fuzzer,address -xc /dev/null -o /dev/null ' +
    '-Wl,--defsym=LLVMFuzzerTestOneInput=0'],
  'libjemalloc.so.2': ['sh', '-c', 'LD_PRELOAD=libjemalloc.so.2 grep jemalloc /proc/self/maps'],
  'test.libregrtest': [system_python, '-B', '-c', 'import test.libregrtest, test.test_threading'],
}
  found += {need: run_command(probe, check: false).returncode() == 0}
endforeach

foreach name, list : needs
  lacking = []
  foreach need : list
    if need not in found
      found += {need: find_program(need, dirs: '/usr/sbin', required: false).found()}
    endif
    lacking += found[need] ? [] : need
  endforeach
  if lacking != []
    reason = 'needs ' + ', '.join(lacking)
    assert(get_option('tests').auto(), 'the test "@0@" @1@'.format(name, reason))
    left_out += {name: reason}
  endif
endforeach

subdir('bench')
subdir('unit')
subdir('compat')
subdir('programs')
subdir('servers')
subdir('scale')
subdir('cli')
subdir('vm')
subdir('api')
subdir('inspect')
subdir('stress')
