stress = executable('stress', 'generator.c', 'threads.c', 'transfers.c', 'control.c',
  c_args: '-frounding-math',
  dependencies: [dependency('threads'), cc.find_library('m')])

test('soak', find_program('soak'), args: [meson.project_build_root(), '21', '1'],
  depends: [stress, weft, libweft], suite: 'stress', timeout: 300)
