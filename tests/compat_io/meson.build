# Each case, and the reasons for which it may promote a thread.
compat_io_cases = {
  'all_descriptors': '',
  'churn': '',
  'connections': '',
  'crowd_pool': '',
  'crowd_ready': '',
  'datagrams': '',
  'fork_while_closing': 'process',
  'full_table': '',
  'hidden_fds': '',
  'own_state': 'namespace,security,inherited',
  'poll_then_read': '',
  'ports': '',
  'proc_threads': '',
  'streams': '',
  'terminals': '',
  'thread_identity': 'affinity',
  'uncached': '',
}

foreach name, reasons : compat_io_cases
  test(name, compat_runner,
    args: [libweft, executable(name, name + '.c', kwargs: compat_case), '--promotes=' + reasons],
    suite: 'compat_io',
    timeout: 0)
endforeach
