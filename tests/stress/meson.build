stress = executable('stress', 'generator.c', 'threads.c', 'transfers.c', 'control.c',
  'full_table.c', 'state.c',
  c_args: '-frounding-math',
  dependencies: [dependency('threads'), cc.find_library('m')])

foreach name, mode : {
  'soak': [],
  'soak-full-table': ['--full-table'],
  'soak-checked': ['--checked'],
}
  test(name, find_program('soak'), args: [meson.project_build_root(), mode, '21', '1'],
    depends: [stress, runtimes], suite: 'stress', timeout: 300)
endforeach

fault_programs = [
  stress,
  executable('hobble', 'hobble.c', dependencies: dependency('libseccomp')),
  executable('scarcity', 'scarcity.c', dependencies: dependency('threads')),
]

foreach fault : [
  'io_uring-refused', 'no-locked-memory', 'patching-forbidden', 'dispatch-forbidden',
  'no-descriptors-at-first', 'no-descriptors', 'no-memory', 'no-pids', 'full-ring',
  'stop-and-continue', 'cpus-shrink', 'tracer-killed',
]
  test(fault, find_program('/usr/bin/python3'),
    args: [files('faults.py'), meson.project_build_root(), fault],
    depends: [fault_programs, weft, libweft], suite: 'stress', timeout: 300)
endforeach

subdir('interleavings')

foreach name, promotes : {
  'bystanders': '',
  'convoy': 'process',
  'full_queue': '',
  'take_top_numbers': 'process',
}
  test(name, compat_runner, suite: 'stress', timeout: 0,
    args: [runtimes, executable(name, name + '.c', kwargs: compat_case), '--promotes=' + promotes])
endforeach
