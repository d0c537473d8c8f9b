cases = {
  'file_in_many_epolls.c': '',
  'full_table_keeps_file.c': '',
  'mountinfo_poll.c': '',
  'record_lock_survives_open.c': 'process',
  'ring_close_reuse.c': 'io_uring',
  'unshared_table_released.c': '',
}

test('sqlite_lost_update', compat_runner,
  args: [libweft, files('sqlite_lost_update.py'), '--promotes=process'],
  suite: 'compat',
  timeout: 0)
