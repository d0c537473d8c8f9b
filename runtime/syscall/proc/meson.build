runtime_sources += files(
  'proc_files.c', 'proc_list.c', 'proc_path.c',
)
