numa_programs = {}
foreach name : ['affinity', 'crowd', 'flat', 'stack_reuse']
  numa_programs += {name: executable(name, name + '.c', kwargs: compat_case)}
endforeach

test('stack_reuse', compat_runner, suite: 'numa', timeout: 0,
  args: [libweft, numa_programs['stack_reuse'], '--promotes=process'])

# Within vm.max_map_count, so that these run before Linux 6.13 too.
foreach name, arguments : {
  'small-stacks': ['size', '30000', '64', '9500'],
  'default-stacks': ['size', '20000', '8192', '14000'],
  'mappings': ['mappings'],
  'steady': ['steady'],
  'deep': ['deep'],
}
  test('crowd-' + name, weft, suite: 'numa', timeout: 120, depends: libweft,
    # glibc's own cache of stacks would hold every mapping that is left.
    env: name == 'mappings' ? ['GLIBC_TUNABLES=glibc.pthread.stack_cache_size=0'] : [],
    args: ['run', '--require', '--carriers=2', '--max-threads=unlimited', numa_programs['crowd'],
      arguments])
endforeach

foreach name, sources : {
  'policy': ['base/memory.c', 'base/options.c', 'base/text.c', 'numa/machine.c', 'numa/placement.c'],
  'stack_gap': ['stack/region.c'],
  'stealing': ['base/clock.c', 'sched/home.c', 'sched/pick.c', 'sched/steal.c', 'base/wheel.c'],
}
  checked_sources = []
  foreach source : sources + 'base/lock.c'
    checked_sources += files(runtime_folder / source)
  endforeach
  test(name,
    executable(name, name + '.c', checked_sources,
      c_args: ['-fsanitize=undefined', '-fno-sanitize-recover=all', '-ffunction-sections'],
      link_args: ['-fsanitize=undefined', '-Wl,--gc-sections'],
      include_directories: [runtime_includes, '../unit'], dependencies: cmocka),
    suite: 'numa', timeout: 120)
endforeach

test('placement-command', system_python, suite: 'numa', timeout: 300,
  args: [files('test_command.py'), weft, libweft, numa_programs['affinity'], numa_programs['crowd'],
    bench_pthread])

benchmark('flat', weft, suite: 'numa', timeout: 600, depends: libweft,
  args: ['run', '--require', '--max-threads=unlimited', numa_programs['flat'],
    '10000', '100000', '1000000'])
