cases = {
  'calls_outlive_close.c': '',
  'close_keeps_record_lock.c': '',
  'file_in_many_epolls.c': '',
  'full_table_keeps_file.c': '',
  'mountinfo_poll.c': '',
  'passed_descriptors_arrive.c': '',
  'passed_socket_quiet.c': '',
  'poll_own_fuse.c': '',
  'process_stat.c': '',
  'record_lock_survives_open.c': 'process',
  'replaced_while_writing.c': '',
  'ring_close_reuse.c': 'io_uring',
  'signalfd_read_keeps_file.c': '',
  'table_has_other_users.c': 'process,namespace,io_uring',
  'table_limits.c': '',
  'unshared_table_released.c': '',
}

test('sqlite_lost_update', compat_runner,
  args: [runtimes, files('sqlite_lost_update.py'), '--promotes=process'],
  suite: 'compat',
  timeout: 0)
