checked = {}
foreach name : [
  'arch/guarded.S', 'arch/stacks.S', 'arch/vectors.c', 'base/clock.c', 'base/options.c',
  'sched/idle.c', 'sched/kernel/kthread.c', 'sched/pick.c', 'sched/switch.c', 'sched/trace.c',
  'sched/steal.c', 'sched/topology.c', 'sched/wait.c', 'sched/wheel.c', 'syscall/futex/futex.c', 'syscall/futex/futex_table.c',
  'syscall/futex/outsiders.c',
]
  checked += {name: files(meson.project_source_root() / 'runtime' / name)}
endforeach

# Each planted fault is an edit to one real file, and the scenario that must catch it.
variants = {
  'interleavings': ['', '', ''],
  'forgets-permit': ['sched/wait.c', 's/: THREAD_NOTIFIED/: state/', 'handshake'],
  'sleeps-blindly': ['sched/idle.c', 's/if (!steal_could_find(/if (true || !steal_could_find(/', 'sleep'],
}

foreach name, variant : variants
  sources = ['explore.c', 'scenarios.c', 'world.c']
  foreach path, source : checked
    if path == variant[0]
      source = custom_target(input: source, output: name + '.c', capture: true,
        command: ['sed', variant[1], '@INPUT@'])
    endif
    sources += source
  endforeach
  program = executable(name, sources,
    # The clock here stands still while a carrier runs, so a spin would never end.
    c_args: runtime_arguments + ['-DRUNQ_CAPACITY=2', '-DSPIN=0',
      '-include', meson.current_source_dir() / 'intercept.h'],
    include_directories: runtime_includes,
    # What the scenarios never reach is left out.
    link_args: ['-no-pie', '-Wl,--unresolved-symbols=ignore-all'])
  if variant[0] == ''
    foreach scenario : ['queue', 'handshake', 'sleep', 'timeout', 'signal']
      test('interleavings-' + scenario, program, args: scenario, suite: 'stress', timeout: 300)
    endforeach
  else
    test('planted-' + name, find_program('sh'),
      args: ['-c', '"$0" "$1" | grep "a wake-up was lost"', program, variant[2]],
      suite: 'stress', timeout: 300)
  endif
endforeach
