# Benchmarks are built here and run by `./dev bench`. None is a timed test.
bench_pthread = executable('pthread', 'pthread.c', dependencies: dependency('threads'))
executable('epoll', 'epoll.c')
executable('compute', 'compute.c', c_args: '-fopenmp', link_args: '-fopenmp',
  dependencies: dependency('threads'))
executable('memcached_load', 'memcached_load.c', dependencies: dependency('threads'))
