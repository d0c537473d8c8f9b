cases = {
  'clone_thread_options.c': 'inherited',
  'clone_vm_no_leak.c': 'process',
  'fork_generations.c': 'process',
}
