import('pkgconfig').generate(
  name: 'weft',
  description: 'Virtual threads for Linux',
  libraries: ['-L${libdir}', '-lweft', '-pthread'],
  install_dir: get_option('libdir') / 'pkgconfig')

install_data('completion.bash', rename: 'weft',
  install_dir: get_option('datadir') / 'bash-completion/completions')

manual = get_option('datadir') / 'doc/weft'
install_data('../README.md', '../CHANGELOG.md', '../LICENSE', install_dir: manual)
install_subdir('../docs', install_dir: manual)
install_subdir('../examples', install_dir: manual,
  exclude_files: ['demo', 'meson.build', 'packages.txt', 'api/meson.build', 'api/packages.txt'])
install_data('mariadb-weft.conf', install_dir: manual / 'examples')

unit_folder = 'lib/systemd/system'
configure_file(input: 'monitoring/weft-metrics.service.in', output: '@BASENAME@',
  configuration: {'WEFT': get_option('prefix') / get_option('bindir') / 'weft'},
  install_dir: unit_folder)
install_data('monitoring/weft-metrics.timer', install_dir: unit_folder)
install_data('monitoring/weft-alerts.yml', install_dir: get_option('datadir') / 'weft')

install_man('weft.1')
command_pages = disabler()
help2man = find_program('help2man', required: get_option('man'))
if help2man.found()
  command_pages = custom_target('man1',
    output: 'man1',
    depends: weft_inspect,
    command: [find_program('make-man-pages'), help2man, weft, '@OUTPUT@'],
    install: true,
    install_dir: get_option('mandir'))
endif
