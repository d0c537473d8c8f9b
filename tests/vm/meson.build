whereabouts = executable('whereabouts', 'whereabouts.c', kwargs: compat_case)
clock_step = executable('clock_step', 'clock_step.c', kwargs: compat_case)

# A guest's four CPUs share one of the host's, so nothing runs beside it.
foreach group : ['placement', 'cases']
  test('vm-' + group, system_python, suite: 'vm', timeout: 900, is_parallel: false,
    args: [files('run_checks.py'), group, meson.project_build_root(), late_library, weft, weft_inspect,
      libweft, whereabouts, clock_step, scale_programs['affinity'],
      scale_programs['crowd'], scale_programs['stack_reuse']])
endforeach
