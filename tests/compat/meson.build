# For this folder and later ones: see run_case.py.
compat_runner = find_program('run_case.py')
runtimes = [libweft, libweft_checked]
compat_case = {
  'dependencies': [dependency('threads'), cc.find_library('m')],
  'include_directories': include_directories('.'),
}

# Each case, and the reasons for which it may promote a thread.
compat_cases = {
  'asm_syscall.c': '',
  'backtrace_thread.c': '',
  'calls_with_ids.c': 'tracing',
  'cancel_blocked.c': '',
  'close_while_reading.c': '',
  'cpu_clock_contended.c': '',
  'cpu_clocks.c': '',
  'crowd_file_locks.c': '',
  'crowd_waitpid.c': '',
  'cxx_exceptions.cc': '',
  'daemonize.c': 'process,inherited',
  'eintr_restart.c': '',
  'every_signal_usable.c': '',
  'exec_state.c': 'process',
  'file_offset.c': '',
  'first_from_small_stack.c': '',
  'fork_from_thread.c': 'process',
  'futex_vectors.c': '',
  'large_write.c': '',
  'mask_swaps.c': 'io_uring',
  'mutex_owner.c': '',
  'no_late_signals.c': '',
  'no_stray_signals.c': '',
  'nonblock_shared.c': 'process',
  'poll_results.c': '',
  'process_exit.c': '',
  'process_shared.c': '',
  'profiling_timers.c': '',
  'raw_futex.c': '',
  'rights_everywhere.c': '',
  'robust_mutex.c': 'process,shared_lock',
  'setuid_all_threads.c': '',
  'shared_lock_kinds.c': 'process,shared_lock',
  'shared_lock_owner.c': '',
  'siglongjmp_read.c': '',
  'signal_order.c': 'process',
  'signal_routing.c': '',
  'signalfd_epoll.c': '',
  'signalfd_every_signal.c': '',
  'signalfd_threads.c': '',
  'signals_between_processes.c': '',
  'sigpipe.c': 'process',
  'sigwait_thread.c': 'process',
  'socket_timeouts.c': '',
  'spawn_from_thread.c': 'process',
  'spin_wait.c': '',
  'stack_overflow.c': '',
  'stack_sizes.c': '',
  'stdio_blocking.c': '',
  'stop_the_world.c': '',
  'stuck_carriers.c': '',
  'thread_kernel_state.c': 'process,priority,namespace,inherited',
  'thread_state.c': '',
  'thread_timers.c': '',
  'tls_errno.c': '',
  'unwanted_signals.c': '',
  'userfault_argument.c': '',
}

late_library = shared_module('late', 'late/library.c')

foreach source, reasons : compat_cases
  name = source.split('.')[0]
  if name in left_out
    continue
  endif
  test(name, compat_runner,
    args: [runtimes, executable(name, source, kwargs: compat_case), '--promotes=' + reasons],
    env: {'LATE_LIBRARY': late_library.full_path()},
    depends: late_library,
    suite: 'compat',
    timeout: 0)
endforeach

# Each of these folders lists its own cases in the same way, in `cases`.
foreach folder : ['io', 'descriptors', 'transfers', 'locks', 'signals', 'rights', 'start', 'leaks']
  subdir(folder)
  foreach source, reasons : cases
    name = source.split('.')[0]
    if name in left_out
      continue
    endif
    test(name, compat_runner,
      args: [runtimes, executable(name, folder / source, kwargs: compat_case), '--promotes=' + reasons],
      suite: 'compat',
      timeout: 0)
  endforeach
endforeach

subdir('growth')
subdir('leases')
subdir('classes')

if 'cpython' not in left_out
  test('cpython', find_program('cpython.py'), args: libweft, suite: ['compat', 'slow'],
    env: {'PYTHONDONTWRITEBYTECODE': '1'}, timeout: 900, priority: 1)
endif
test('route_table', find_program('route_table.py'), suite: 'compat')
