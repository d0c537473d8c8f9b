test('command', system_python, args: [files('command.py'), weft, libweft, bench_pthread],
  depends: weft_inspect, suite: 'cli', timeout: 120)
if 'installed' not in left_out
  test('installed', system_python, args: [files('installed.py'), meson.project_build_root()],
    depends: [weft, libweft, command_pages], suite: ['cli', 'slow'], timeout: 120)
endif

test('placement-command', system_python, suite: ['cli', 'slow'], timeout: 300,
  args: [files('placement.py'), weft, libweft, scale_programs['affinity'], scale_programs['crowd'],
    bench_pthread])
