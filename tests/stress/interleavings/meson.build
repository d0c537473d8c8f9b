checked = {}
foreach name : [
  'arch/guarded.S', 'arch/probes.c', 'arch/stacks.S', 'arch/vectors.c', 'base/clock.c',
  'base/fence.c', 'base/options.c', 'io/poller.c', 'io/fd/readiness.c',
  'sched/cputime.c', 'sched/idle.c', 'sched/pick.c', 'sched/steal.c', 'sched/switch.c',
  'sched/poll_set.c', 'sched/trace.c', 'sched/wait.c', 'base/wheel.c',
  'sched/base/hooks.c', 'sched/base/kthread.c',
  'sched/kernel/killed.c', 'sched/kernel/monitor.c', 'sched/kernel/promote.c',
  'sched/kernel/lease.c', 'sched/kernel/roster.c', 'sched/kernel/supply.c',
  'syscall/futex/futex.c', 'syscall/futex/futex_table.c', 'syscall/futex/outsiders.c',
]
  checked += {name: files(meson.project_source_root() / 'runtime' / name)}
endforeach

# Each planted fault is an edit to one real file, the scenario that must catch it, and its verdict.
lost = 'a wake-up was lost'
variants = {
  'forgets-permit': ['sched/wait.c', 's/: THREAD_NOTIFIED/: state/', 'handshake', lost],
  'sleeps-blindly': ['sched/idle.c', 's/if (!steal_could_find_in(/if (true || !steal_could_find_in(/',
    'sleep', lost],
  'dozes-past-timer': ['sched/idle.c', 's/now + MONITOR_DOZE + MONITOR_TICK/now/', 'quiet', lost],
  'leaves-to-nobody': ['sched/idle.c', 's/ || !node_is_awake(node))/)/', 'thrift', lost],
  'leaves-unwatched': ['sched/idle.c', 's/urge_monitor(LOAD.*/;/', 'stuck-in-thrift', lost],
  'misses-edge': ['io/fd/readiness.c', 's/^.set_state_locked(w, WAITER_ARMED);/& missed = false;/', 'input', lost],
  'trusts-old-word': ['syscall/futex/futex_table.c', 's/relaxed) == wakes/relaxed) >= wakes/',
    'change', lost],
  'rings-no-lease': ['sched/wait.c', 's/kthread_ring(own);/;/', 'lease', lost],
  'seizes-carrier': ['sched/kernel/monitor.c', 's/carrier_seize(c, stuck)/true/',
    'retake', 'two holders|lost|twice'],
}

# These are missing fences, so they must show with a store buffer and not without.
missing_fences = {
  'queues-unfenced': ['sched/node.h', 's/FETCH(add, /ADD(/; /pragma once/a ' +
    '#define ADD(count, n, order) STORE(count, LOAD(count, relaxed) + n, release)',
    'doze', lost],
  'interrupts-no-cpu': ['base/fence.c', 's/|| interrupt_all_cpus()/|| true/', 'seize', 'two holders'],
}

explored = {
  # The clock here stands still while a carrier runs, so a spin would never end.
  'c_args': runtime_arguments + ['-DRUNQ_CAPACITY=2', '-DSPIN=0', '-ffunction-sections',
    '-include', meson.current_source_dir() / 'intercept.h'],
  'include_directories': runtime_includes,
}
sources = ['explore.c', 'kernel.c', 'store_buffer.c', 'unreached.c', 'world.c']
foreach path, source : checked
  sources += source
endforeach
# A planted file comes first, so the linker leaves the real one in here.
explored_program = explored + {
  'link_with': static_library('explored', sources, kwargs: explored),
  'link_args': ['-no-pie', '-Wl,--gc-sections'],
}

program = executable('interleavings', 'scenarios.c', kwargs: explored_program)
foreach scenario : [
  'queue', 'handshake', 'sleep', 'handoff', 'retake', 'promotion', 'input', 'change',
  'timeout', 'signal', 'lease', 'lease-promotion', 'demotion', 'bench', 'doze', 'seize', 'quiet',
  'thrift', 'stuck-in-thrift',
]
  test('interleavings-' + scenario, program, args: scenario, suite: 'stress', timeout: 300)
endforeach

foreach name, variant : variants + missing_fences
  original = files(meson.project_source_root() / 'runtime' / variant[0])
  if variant[0].endswith('.c')
    planted = custom_target(input: original, output: name + '.c', capture: true,
      command: ['sed', variant[1], '@INPUT@'])
    overlay = []
  else # the edited header is for the file that makes threads runnable
    planted = [checked['sched/wait.c'], custom_target(input: original, output: name + '-headers',
      command: ['sh', '-c', 'sed "$0" "$1" | install -Dm644 /dev/stdin "$2"', variant[1], '@INPUT@',
        '@OUTPUT@/' + variant[0]])]
    overlay = ['-iquote', meson.current_build_dir() / name + '-headers']
  endif
  program = executable(name, 'scenarios.c', planted,
    kwargs: explored_program + {'c_args': explored['c_args'] + overlay})
  test('planted-' + name, find_program('sh'),
    args: ['-c', (name in missing_fences ? '"$0" "$1" 4 0 && ' : '') + '"$0" "$1" | grep -E "$2"',
      program, variant[2], variant[3]],
    suite: 'stress', timeout: 300)
endforeach
