cases = {
  'bases_by_instruction.c': 'process,namespace',
  'before_first_thread.c': '',
  'dispatch_in_threads.c': 'process',
  'gs_base_call.c': '',
  'int80_syscall.c': 'process,security',
  'main_set_from_outside.c': 'priority,inherited',
  'membarrier_registration.c': 'process',
  'probe_comes_and_goes.c': '',
  'promoted_while_probed.c': 'tracing,priority,process,inherited',
  'real_time_later.c': 'priority',
  'rewritten_code.c': '',
  'rseq_as_advertised.c': 'affinity,process',
  'rseq_own_area.c': 'affinity,process',
  'sticky_timeouts.c': 'security,process',
  'traced_by_parent.c': 'tracing',
  'tracer_leaves_midway.c': '',
  'signal_after_tracer.c': 'process',
  'tracer_swallows_interrupt.c': '',
  'uretprobe.c': 'tracing',
  'writable_code.c': '',
}

test('reloaded_library', compat_runner,
  args: [runtimes, executable('reloaded_library', 'reloaded_library.c', kwargs: compat_case),
    shared_module('plugin', 'plugin.c')],
  suite: 'compat',
  timeout: 0)

test('tracer_swallows_always', compat_runner,
  args: [runtimes, executable('tracer_swallows_always', 'tracer_swallows_always.c',
    kwargs: compat_case)],
  env: {'COMPAT_CONFIGURATIONS': 'native uring-1 epoll-1'},
  suite: 'compat',
  timeout: 0)

test('rseq_found_late', compat_runner,
  args: [runtimes, executable('rseq_found_late', 'rseq_found_late.c', kwargs: compat_case),
    shared_module('rseq_user', '../late/rseq_user.c'), '--promotes=process,namespace'],
  suite: 'compat',
  timeout: 0)

early_user = shared_module('rseq_early_user', '../late/rseq_early_user.c',
  link_args: '-Wl,-z,initfirst')
foreach name, option : {'rseq_found_by_auditor': '--audit', 'rseq_found_first': '--no-as-needed'}
  test(name, compat_runner,
    args: [runtimes, executable(name, 'rseq_found_early.c', link_depends: early_user,
      link_args: '-Wl,@0@,@1@'.format(option, early_user.full_path()), kwargs: compat_case)],
    suite: 'compat',
    timeout: 0)
endforeach

foreach name, reasons : {'int80_signals': 'process', 'int80_threads': 'process,security,inherited'}
  test(name, compat_runner,
    args: [runtimes, '--promotes=' + reasons,
      executable(name, name + '.c', c_args: '-fno-pie', link_args: '-no-pie', kwargs: compat_case)],
    suite: 'compat',
    timeout: 0)
endforeach

start_subject = executable('start_subject', 'subject.c', kwargs: compat_case)
sharing_subject = executable('shared_before_threads', 'shared_before_threads.c',
  kwargs: compat_case)
test('shared_before_threads', compat_runner, args: [runtimes, sharing_subject], suite: 'compat',
  timeout: 0)
test('dormancy', system_python,
  args: [files('dormancy.py'), weft, libweft, start_subject, sharing_subject],
  suite: 'compat', timeout: 300)
test('messages', system_python, args: [files('messages.py'), weft, start_subject],
  depends: libweft, suite: 'compat', timeout: 300)
test('decoder', system_python,
  args: [files('decoder.py'), weft, executable('own_site', 'own_site.c', kwargs: compat_case)],
  depends: libweft, suite: 'compat', timeout: 300)
test('unit_filter', system_python, args: [files('unit_filter.py'), libweft, start_subject],
  suite: 'compat', timeout: 300)

own_dispatch = executable('own_dispatch', 'own_dispatch.c', kwargs: compat_case)
test('own_dispatch-native', own_dispatch, suite: 'compat')
test('own_dispatch', weft, args: ['run', own_dispatch], depends: libweft, suite: 'compat')
