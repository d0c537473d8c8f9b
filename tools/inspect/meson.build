inspect_sources = files(
  'advice/advise.c',
  'advice/comparison.c',
  'advice/switch_cost.c',
  'advice/traps.c',
  'advice/verdict.c',
  'advice/waits.c',
  'advice/why.c',
  'advice/window.c',
  'common/arguments.c',
  'common/distribution.c',
  'common/output.c',
  'core/core.c',
  'core/image.c',
  'deadlock.c',
  'dump.c',
  'main.c',
  'nodes.c',
  'process/diversion.c',
  'process/files.c',
  'process/holders.c',
  'process/jobs.c',
  'process/layout.c',
  'process/proc.c',
  'process/service.c',
  'process/stack.c',
  'process/symbols.c',
  'process/snapshot.c',
  'process/target.c',
  'process/threads.c',
  'set.c',
  'stat/figures.c',
  'stat/metrics.c',
  'stat/stat.c',
  'top/survey.c',
  'top/top.c',
  'trial.c',
  '../program.c',
  '../../runtime/base/cause.c',
  '../../runtime/base/text.c',
)
inspect_dependencies = [zydis, cc.find_library('supc++', static: true)] # the latter for its demangler
foreach name : ['glib-2.0', 'jansson', 'libdw', 'libelf', 'libseccomp', 'ncursesw', 'numa']
  inspect_dependencies += dependency(name, include_type: 'system')
endforeach

if has_bpf
  subdir('trace')
  inspect_sources += trace_sources
  inspect_dependencies += [trace_skeleton, pprof_messages]
endif

inspect_folder = get_option('libexecdir') / 'weft'
weft_inspect = executable('weft-inspect', inspect_sources,
  c_args: has_bpf ? ['-DWEFT_HAS_BPF'] : [],
  include_directories: runtime_includes,
  dependencies: inspect_dependencies,
  install: true,
  install_dir: inspect_folder)

library_name = fs.name(libweft.full_path())
inspect_paths = configuration_data()
inspect_paths.set_quoted('INSPECT_BUILT', 'inspect/weft-inspect')
inspect_paths.set_quoted('LIBRARY_BUILT', '../runtime' / library_name)
foreach name, path : {
  'INSPECT_INSTALLED': inspect_folder / 'weft-inspect',
  'LIBRARY_INSTALLED': get_option('libdir') / library_name,
}
  inspect_paths.set_quoted(name, run_command('realpath', '--canonicalize-missing', '--no-symlinks',
    '--relative-to', get_option('prefix') / get_option('bindir'), get_option('prefix') / path,
    check: true).stdout().strip())
endforeach
tool_sources += [files('forward.c'), configure_file(output: 'paths.h', configuration: inspect_paths)]
