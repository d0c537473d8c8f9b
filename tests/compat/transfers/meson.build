cases = {
  'empty_read_keeps_offset.c': '',
  'input_finds_a_reader.c': '',
  'mode_never_shows.c': '',
  'negative_timeout.c': '',
  'others_signals_cut_nothing.c': '',
  'pieces_add_up.c': '',
  'pread_partly_cached.c': 'priority',
  'shutdown_ends_write.c': 'process',
  'socket_mode_at_fork.c': 'process',
  'splice_passes_wakeup.c': '',
  'sync_cuts_no_call.c': '',
  'tcp_urgent_mark.c': '',
}
