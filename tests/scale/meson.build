scale_programs = {}
foreach name : ['affinity', 'backlog', 'crowd', 'flat', 'quiet', 'spread', 'stack_reuse']
  scale_programs += {name: executable(name, name + '.c', kwargs: compat_case)}
endforeach

test('stack_reuse', compat_runner, suite: ['scale', 'compat'], timeout: 0,
  args: [runtimes, scale_programs['stack_reuse'], '--promotes=process'])

foreach load : ['queued', 'input']
  test('spread-' + load, weft, suite: 'scale', timeout: 120, depends: libweft,
    args: ['run', '--require', '--carriers=16', '--policy=virtual', scale_programs['spread'], load])
endforeach

test('backlog', weft, suite: 'scale', timeout: 120, depends: libweft,
  args: ['run', '--require', '--carriers=1', '--policy=virtual', scale_programs['backlog']])

test('quiet', weft, suite: 'scale', timeout: 120, depends: libweft,
  args: ['run', '--require', '--carriers=2', '--policy=virtual', scale_programs['quiet']])

# Within vm.max_map_count, so that these run before Linux 6.13 too.
foreach name, arguments : {
  'small-stacks': ['size', '30000', '64', '9500'],
  'default-stacks': ['size', '20000', '8192', '14000'],
  'mappings': ['mappings'],
  'steady': ['steady'],
  'deep': ['deep'],
}
  test('crowd-' + name, weft, suite: 'scale', timeout: 120, depends: libweft,
    # glibc's own cache of stacks would hold every mapping that is left.
    env: name == 'mappings' ? ['GLIBC_TUNABLES=glibc.pthread.stack_cache_size=0'] : [],
    args: ['run', '--require', '--carriers=2', '--max-threads=unlimited', scale_programs['crowd'],
      arguments])
endforeach

foreach name, sources : {
  'policy': ['base/memory.c', 'base/options.c', 'base/text.c', 'numa/machine.c', 'numa/placement.c'],
  'stack_gap': ['stack/region.c'],
  'stealing': ['base/clock.c', 'sched/home.c', 'sched/pick.c', 'sched/steal.c', 'base/wheel.c'],
  'thrift': ['sched/thrift.c'],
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
    suite: 'scale', timeout: 120)
endforeach

benchmark('flat', weft, suite: 'scale', timeout: 600, depends: libweft,
  args: ['run', '--require', '--max-threads=unlimited', scale_programs['flat'],
    '10000', '100000', '1000000'])
