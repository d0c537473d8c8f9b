inspect_load = executable('load', 'load.c',
  include_directories: runtime_includes,
  dependencies: dependency('threads'))
inspect_incidents = executable('incidents', 'incidents.c', dependencies: dependency('threads'))
inspect_steps = executable('steps', 'steps.c', dependencies: dependency('threads'))
inspect_work = executable('work', 'work.c',
  c_args: '-fomit-frame-pointer',
  dependencies: dependency('threads'))
inspect_environment = {
  'WEFT': weft.full_path(),
  'LIBRARY': libweft.full_path(),
  'HAS_BPF': has_bpf.to_string(),
  'LOAD': inspect_load.full_path(),
  'WORK': inspect_work.full_path(),
  'STEPS': inspect_steps.full_path(),
  'PYTHONDONTWRITEBYTECODE': '1',
}

trace_tests = has_bpf ? ['trace', 'profiles', 'following'] : []
foreach name : ['tools', 'service', 'dump', 'why', 'crash', 'names', 'steps', 'gdb'] + trace_tests
  if name in left_out
    continue
  endif
  test(name, system_python,
    args: files('test_@0@.py'.format(name)),
    env: inspect_environment,
    depends: [libweft, weft, weft_inspect, inspect_load, inspect_incidents, inspect_steps, inspect_work],
    suite: 'inspect',
    timeout: 400)
endforeach

if has_bpf
  test('trace-in-guest', system_python,
    args: [files('test_guest.py'), meson.project_build_root(), weft_inspect, libweft],
    env: inspect_environment,
    depends: [weft, inspect_load, inspect_work],
    suite: 'inspect',
    is_parallel: false,
    timeout: 900)
endif
