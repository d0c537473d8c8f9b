inspect_load = executable('load', 'load.c',
  include_directories: runtime_includes,
  dependencies: dependency('threads'))
inspect_environment = {
  'WEFT': weft.full_path(),
  'LOAD': inspect_load.full_path(),
  'PYTHONDONTWRITEBYTECODE': '1',
}

foreach name : ['tools', 'gdb'] + (has_bpf ? ['trace'] : [])
  test(name, system_python,
    args: files('test_@0@.py'.format(name)),
    env: inspect_environment,
    depends: [libweft, weft, weft_inspect, inspect_load],
    suite: 'inspect',
    timeout: 400)
endforeach
