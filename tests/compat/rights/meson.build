cases = {
  'capset_last_thread.c': 'process,security',
  'protection_keys.c': '',
  'seccomp_all_threads.c': 'security',
  'seccomp_deny_list.c': 'security',
  'setuid_partial_failure.c': 'security',
  'thread_keyring_link.c': 'security',
  'tsc_per_thread.c': 'security',
}
