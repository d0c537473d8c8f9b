example_server = executable('server', 'server.c', dependencies: dependency('threads'))

subdir('api')
