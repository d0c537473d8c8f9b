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

test('lock_keeps_kthread', compat_runner,
  args: [runtimes, executable('lock_keeps_kthread', 'lock_keeps_kthread.c', kwargs: compat_case),
    '--promotes=shared_lock'],
  env: {'COMPAT_CONFIGURATIONS': 'native uring-2-auto'},
  suite: 'compat',
  timeout: 0)
