# The short form of `./dev servers`: those that start quickly and need nothing from conda-forge.
foreach name : 'servers' in left_out ? [] : ['puma', 'rocksdb', 'slapd', 'uwsgi']
  test(name, system_python,
    args: [files('run'), meson.project_build_root(), '--seconds=1', name],
    env: {'XDG_CACHE_HOME': meson.current_build_dir()},
    depends: [libweft, weft],
    suite: 'programs',
    timeout: 300)
endforeach
