# Benchmarks are built here and run by `./dev bench`. None is a timed test.
bench_pthread = executable('pthread', 'pthread.c', dependencies: dependency('threads'))
executable('epoll', 'epoll.c')
if 'openmp' not in left_out
  executable('compute', 'compute.c', dependencies: [openmp_runtime, dependency('threads')])
endif
executable('memcached_load', 'memcached_load.c', dependencies: dependency('threads'))
subdir('cliffs')
subdir('sharing')
