cases = {
  'address_space_after_burst.c': 'process',
  'burst_memory_returns.c': '',
  'clone_thread_options.c': 'inherited',
  'clone_vm_no_leak.c': 'process',
  'fork_generations.c': 'process',
  'mlockall_small.c': '',
  'thread_churn_no_leak.c': 'process',
  'thread_limit_holds.c': 'process',
  'writable_mappings_readable.c': '',
}
