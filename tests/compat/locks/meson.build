cases = {
  'abstract_names_taken.c': '',
  'futex_across_memory.c': 'process',
  'futex_io_uring.c': 'io_uring',
  'futex_newer_flags.c': '',
  'futex_vfork_child.c': 'process',
  'lock_entry_points.c': 'process,shared_lock',
  'lock_owner_before_exec.c': 'process',
  'lock_owner_other_network.c': '',
  'no_pids_shared_lock.c': 'process',
  'own_pi_locks.c': 'shared_lock',
  'robust_among_many_mappings.c': '',
  'robust_lock_from_plugin.c': 'shared_lock',
  'robust_recursive_recovery.c': 'shared_lock',
  'shared_lock_at_limit.c': '',
  'shared_lock_waiter_named.c': 'shared_lock',
  'shared_pi_main_exits.c': '',
  'shared_robust_killed.c': 'shared_lock',
}

test('strange_glibc', system_python,
  args: [files('strange_glibc.py'), weft,
    executable('glibc_subject', 'shared_robust_killed.c', kwargs: compat_case)],
  depends: libweft, suite: 'compat', timeout: 300)
