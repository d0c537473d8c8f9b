subdir('weft')

# The package finds the rest of the tree from its own place, so the tree may be moved.
cmake_folder = get_option('prefix') / get_option('libdir') / 'cmake/weft'
foreach name : ['weft-config.cmake', 'weft-config-version.cmake']
  configure_file(input: name + '.in', output: name,
    configuration: {
      'VERSION': meson.project_version(),
      'MAJOR': meson.project_version().split('.')[0],
      'FOLDER': cmake_folder,
      'INCLUDE_FOLDER': get_option('prefix') / get_option('includedir'),
    },
    format: 'cmake@',
    install_dir: get_option('libdir') / 'cmake/weft')
endforeach
