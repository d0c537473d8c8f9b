#These count the steps of the checked build.
foreach name : [
  'crowd_exits', 'crowd_listed', 'crowd_one_descriptor', 'crowd_pending_timers',
  'crowd_shutdown', 'harmless_settings', 'no_unwind_table', 'numbered_link', 'sites_run_out',
  'writev_many_pieces',
]
  test(name, compat_runner,
    args: [runtimes, executable(name, name + '.c', kwargs: compat_case)],
    env: {'COMPAT_CONFIGURATIONS': 'native checked-1'},
    suite: 'compat',
    timeout: 0)
endforeach

test('ring_for_files', compat_runner,
  args: [runtimes, executable('ring_for_files', 'ring_for_files.c', kwargs: compat_case),
    '--promotes=io_uring,process'],
  env: {'COMPAT_CONFIGURATIONS': 'native checked-1'},
  suite: 'compat',
  timeout: 0)
