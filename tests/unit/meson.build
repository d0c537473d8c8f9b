runtime_folder = meson.project_source_root() / 'runtime'
unit_sources = []
foreach source : ['base/lock.c', 'base/memory.c', 'base/options.c', 'base/text.c',
                  'arch/patch/decode.c', 'arch/patch/plan.c',
                  'base/wheel.c', 'syscall/futex/futex_table.c']
  unit_sources += files(runtime_folder / source)
endforeach
unit_dependencies = [cmocka, embedded_zydis, dependency('threads')]

# The sanitizers' shadow memory needs addresses that newer kernels may randomise into.
setarch = find_program('setarch')
sanitizers = {
  'asan': [['-fsanitize=address,undefined', '-fno-sanitize-recover=all'],
           ['runq', 'wheel', 'futex_table', 'lock', 'options', 'plan']],
  'tsan': [['-fsanitize=thread'], ['runq', 'futex_table']],
}
foreach kind, variant : sanitizers
  # Dropping what a test does not reach spares it the rest of the runtime.
  flags = variant[0] + '-ffunction-sections'
  units = static_library('units_' + kind, unit_sources,
    c_args: flags, include_directories: runtime_includes)
  foreach name : variant[1]
    unit = executable(name + '_' + kind, name + '.c',
      c_args: flags, link_args: flags + '-Wl,--gc-sections', link_with: units,
      include_directories: runtime_includes, dependencies: unit_dependencies)
    test(name + '-' + kind, setarch, args: ['-R', unit], suite: 'unit', timeout: 120)
  endforeach
endforeach

patcher_sources = files('counting_entry.S')
foreach source : ['arch/patch/code.c', 'arch/patch/patch.c', 'arch/patch/plan.c',
                  'arch/patch/sites.c', 'arch/patch/object.c', 'base/fence.c',
                  'arch/patch/decode.c', 'base/lock.c', 'base/text.c']
  patcher_sources += files(runtime_folder / source)
endforeach
patcher = static_library('patcher', patcher_sources, include_directories: runtime_includes)

test('patch',
  executable('patch', 'patch.c', 'patch_sites.S', link_with: patcher,
    include_directories: runtime_includes, dependencies: unit_dependencies),
  suite: 'unit', timeout: 120)

patcher_module = shared_module('patcher_module', link_whole: patcher, dependencies: embedded_zydis)
foreach library : ['libc.so.6', 'ld-linux-x86-64.so.2', 'libgomp.so.1', 'liburing.so.2']
  test('patch-' + library, system_python,
    args: [files('patch_libraries.py'), patcher_module, library], suite: 'unit', timeout: 120)
endforeach

fuzzing_compiler = 'plan-fuzz' in left_out ? disabler() : find_program('clang')
plan_fuzzer = custom_target('plan_fuzz',
  input: ['plan_fuzz.c', runtime_folder / 'arch/patch/plan.c',
    runtime_folder / 'arch/patch/decode.c'],
  output: 'plan_fuzz',
  depend_files: runtime_folder / 'arch/patch/plan.h',
  command: [fuzzing_compiler, '-g', '-O1', '-fsanitize=fuzzer,address,undefined',
    '-fno-sanitize-recover=all', '-D_GNU_SOURCE', '-I', runtime_folder, '@INPUT@', '-lZydis',
    '-o', '@OUTPUT@'],
  build_by_default: get_option('tests').enabled())
test('plan-fuzz', setarch,
  args: ['-R', plan_fuzzer, '-seed=1', '-runs=300000', '-max_len=200', '-verbosity=0',
    '-error_exitcode=1', # its usual status would count as a skip
    '-dict=' + meson.current_source_dir() / 'plan_fuzz.dict'],
  suite: ['unit', 'slow'], timeout: 120)

test('structure', system_python, args: [files('structure.py'), libweft], suite: 'unit')

# The runtime with its locks checked. The behaviour cases and the soak run on it too.
checked_build = {
  'c_args': runtime_arguments + '-DWEFT_CHECKED',
  'include_directories': runtime_includes,
  'gnu_symbol_visibility': 'hidden',
}
checked_objects = static_library('checked', runtime_sources, runtime_sources_apart,
  kwargs: checked_build + {'c_args': checked_build['c_args'] + '-fsanitize-coverage=trace-pc'})
checked_library = checked_build + {
  'sources': ['lock_checker.c', 'step_counter.c'],
  'link_whole': checked_objects,
  'dependencies': runtime_dependencies,
}
checked_link_arguments = runtime_link_arguments + [
  '-Wl,--wrap=user_copy,--wrap=user_load32,--wrap=user_store32,--wrap=user_compare_exchange32',
]
libweft_checked = shared_library('weft-checked', kwargs: checked_library,
  link_args: checked_link_arguments)

test('layers', system_python, args: [files('layers.py'), checked_objects], suite: 'unit')

# Each planted fault is an edit to ids.c, which takes the real one's place, and what it must cause.
foreach name, fault : {
  'lock-inversion': ['/^.lock(&t->lock);/a lock(&ids.lock); unlock(&ids.lock);',
    'ids taken under thread'],
  'missing-lock': ['/^.enum { LONGEST_RUN/a grow_locked();', 'grow_locked lacks the ids lock'],
}
  planted = custom_target(input: runtime_folder / 'sched/kernel/ids.c', output: name + '.c',
    capture: true, command: ['sed', fault[0], '@INPUT@'])
  library = shared_library(name, planted, kwargs: checked_library,
    link_args: checked_link_arguments + '-Wl,--allow-multiple-definition')
  test('planted-' + name, find_program('sh'), suite: 'unit',
    args: ['-c', 'timeout -s KILL 20 env LD_PRELOAD="./$0" "$1" skynet 100 2>&1 | grep "lock check: $2"',
      library, bench_pthread, fault[1]])
endforeach
