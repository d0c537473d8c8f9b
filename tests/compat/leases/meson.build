# These hold only where threads can have kernel threads.
foreach name : [
  'busy_main_shows', 'crowd_fsync', 'crowd_page_faults', 'crowd_slow_calls',
  'fault_not_interrupted', 'kthreads_follow_work', 'lease_gives_way',
]
  test(name, compat_runner,
    args: [runtimes, executable(name, name + '.c', kwargs: compat_case), '--needs-leases',
      name == 'lease_gives_way' ? '--promotes=priority' : '--promotes=process',
      name == 'fault_not_interrupted' ? '--calm' : []],
    suite: ['compat', 'slow'],
    is_parallel: not name.startswith('crowd'), # a crowd gathers only if it gets CPU time
    timeout: 0)
endforeach

test('mappers_stay_virtual', compat_runner,
  args: [runtimes,
    executable('mappers_stay_virtual', 'mappers_stay_virtual.c', kwargs: compat_case)],
  env: {'COMPAT_CONFIGURATIONS': 'native uring-2-auto epoll-4-auto'},
  suite: 'compat',
  timeout: 0)

test('lock_keeps_kthread', compat_runner,
  args: [runtimes, executable('lock_keeps_kthread', 'lock_keeps_kthread.c', kwargs: compat_case),
    '--promotes=shared_lock'],
  env: {'COMPAT_CONFIGURATIONS': 'native uring-2-auto'},
  suite: 'compat',
  timeout: 0)

foreach name : ['lock_reuses_kthreads', 'spoilt_lock_frees_kthread']
  test(name, compat_runner,
    args: [runtimes, executable(name, name + '.c', kwargs: compat_case), '--promotes=shared_lock'],
    suite: 'compat',
    timeout: 0)
endforeach

lock_wrapper = shared_library('lock_wrapper', 'lock_wrapper.c')
test('wrapped_lock', compat_runner,
  args: [runtimes,
    executable('wrapped_lock', 'wrapped_lock.c', link_with: lock_wrapper, kwargs: compat_case),
    '--promotes=shared_lock'],
  suite: 'compat',
  timeout: 0)

foreach name : ['long_wait_keeps_terms', 'main_state_is_true']
  test(name, compat_runner,
    args: [runtimes, executable(name, name + '.c', kwargs: compat_case)],
    env: {'COMPAT_CONFIGURATIONS': 'native uring-2-auto epoll-1-auto checked-2-auto'},
    suite: 'compat',
    timeout: 0)
endforeach

test('urgent_main_sleeps', compat_runner,
  args: [runtimes, executable('urgent_main_sleeps', 'urgent_main_sleeps.c', kwargs: compat_case),
    '--promotes=priority,shared_lock,inherited'],
  env: {'COMPAT_CONFIGURATIONS': 'native uring-1 uring-2-auto epoll-1-auto checked-2-auto'},
  suite: 'compat',
  timeout: 0)

event_loop = executable('event_loop', 'event_loop.c', kwargs: compat_case)
foreach name, expected : {'alone': ['', 'loops=[1-9]'], 'hands-off': ['hands-off', 'loops=0']}
  test('event_loop-' + name, find_program('sh'), suite: 'compat', depends: libweft,
    args: ['-c', 'said=$("$0" run --require --stats "./$1" $2 2>&1) && echo "$said" | grep "$3"',
      weft, event_loop, expected])
endforeach

test('crowd_of_hogs', compat_runner,
  args: [runtimes, executable('crowd_of_hogs', 'crowd_of_hogs.c', kwargs: compat_case),
    '--promotes=process,priority'],
  env: {'COMPAT_CONFIGURATIONS': 'native uring-2-auto epoll-1-auto checked-2-auto'},
  is_parallel: false, # where the CPUs are short, stalls look like blocking
  suite: 'compat',
  timeout: 0)

test('light_crowd_turns_heavy', compat_runner,
  args: [runtimes, '--counts=scheduler.spared_wakes',
    executable('light_crowd_turns_heavy', 'light_crowd_turns_heavy.c', kwargs: compat_case)],
  env: {'COMPAT_CONFIGURATIONS': 'native uring-2 epoll-8 uring-4-auto checked-2-chaos'},
  is_parallel: false, # where the CPUs are short, every run looks long
  suite: 'compat',
  timeout: 0)
