checked = {}
foreach name : [
  'arch/guarded.S', 'arch/probes.c', 'arch/stacks.S', 'arch/vectors.c', 'base/clock.c',
  'base/fence.c', 'base/options.c', 'io/poller.c', 'io/fd/readiness.c',
  'sched/cputime.c', 'sched/idle.c', 'sched/pick.c', 'sched/steal.c', 'sched/switch.c',
  'sched/trace.c', 'sched/wait.c', 'base/wheel.c',
  'sched/kthread.c', 'sched/kernel/killed.c', 'sched/kernel/monitor.c', 'sched/kernel/promote.c',
  'sched/kernel/lease.c', 'sched/kernel/roster.c', 'sched/kernel/supply.c',
  'syscall/futex/futex.c', 'syscall/futex/futex_table.c', 'syscall/futex/outsiders.c',
]
  checked += {name: files(meson.project_source_root() / 'runtime' / name)}
endforeach

# Each planted fault is an edit to one real file, the scenario that must catch it, and its verdict.
lost = 'a wake-up was lost'
variants = {
  'interleavings': [''],
  'forgets-permit': ['sched/wait.c', 's/: THREAD_NOTIFIED/: state/', 'handshake', lost],
  'sleeps-blindly': ['sched/idle.c', 's/if (!steal_could_find(/if (true || !steal_could_find(/',
    'sleep', lost],
  'misses-edge': ['io/fd/readiness.c', 's/^.set_state_locked(w, WAITER_ARMED);/& missed = false;/', 'input', lost],
  'trusts-old-word': ['syscall/futex/futex_table.c', 's/relaxed) == wakes/relaxed) >= wakes/',
    'change', lost],
  'rings-no-lease': ['sched/wait.c', 's/kthread_ring(own);/;/', 'lease', lost],
  'seizes-carrier': ['sched/kernel/monitor.c', 's/carrier_seize(c, stuck)/true/',
    'retake', 'two holders|lost|twice'],
}

foreach name, variant : variants
  sources = ['explore.c', 'kernel.c', 'scenarios.c', 'unreached.c', 'world.c']
  foreach path, source : checked
    if path == variant[0]
      source = custom_target(input: source, output: name + '.c', capture: true,
        command: ['sed', variant[1], '@INPUT@'])
    endif
    sources += source
  endforeach
  program = executable(name, sources,
    # The clock here stands still while a carrier runs, so a spin would never end.
    c_args: runtime_arguments + ['-DRUNQ_CAPACITY=2', '-DSPIN=0', '-ffunction-sections',
      '-include', meson.current_source_dir() / 'intercept.h'],
    include_directories: runtime_includes,
    link_args: ['-no-pie', '-Wl,--gc-sections'])
  if variant[0] == ''
    foreach scenario : [
      'queue', 'handshake', 'sleep', 'handoff', 'retake', 'promotion', 'input', 'change',
      'timeout', 'signal', 'lease', 'lease-promotion', 'demotion', 'bench',
    ]
      test('interleavings-' + scenario, program, args: scenario, suite: 'stress', timeout: 300)
    endforeach
  else
    test('planted-' + name, find_program('sh'),
      args: ['-c', '"$0" "$1" | grep -E "$2"', program, variant[2], variant[3]],
      suite: 'stress', timeout: 300)
  endif
endforeach
