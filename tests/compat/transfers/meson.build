cases = {
  'close_during_write.c': '',
  'empty_read_keeps_offset.c': '',
  'event_wakes_one.c': '',
  'exit_into_lazy_page.c': '',
  'input_finds_a_reader.c': '',
  'mode_never_shows.c': '',
  'negative_timeout.c': '',
  'others_signals_cut_nothing.c': '',
  'pager_closes_socket.c': '',
  'pieces_add_up.c': '',
  'pread_partly_cached.c': 'priority',
  'read_reports_broken_pipe.c': '',
  'shutdown_ends_write.c': 'process',
  'socket_mode_at_fork.c': 'process',
  'splice_passes_wakeup.c': '',
  'sync_cuts_no_call.c': '',
  'tcp_urgent_mark.c': '',
  'transfer_lazy_page.c': '',
}

foreach name : ['busy_replies', 'send_from_slow_file']
  test(name, compat_runner,
    args: [runtimes, executable(name, name + '.c', kwargs: compat_case), '--counts=io.batched_replies'],
    suite: 'compat',
    timeout: 0)
endforeach
