runtime_sources += files(
  'copying.c', 'credentials.c', 'identity.c', 'kernel_state.c', 'last_thread.c', 'libc_rseq.c',
  'own_dispatch.c', 'prctl.c', 'process.c', 'replay.c', 'reporter.c', 'rights.c', 'seccomp.c',
  'seccomp_copies.c', 'seccomp_install.c', 'sharer_calls.c', 'sharer_clone.c', 'sharer_records.c',
  'thread.c', 'thread_ids.c', 'verdict.c',
)
