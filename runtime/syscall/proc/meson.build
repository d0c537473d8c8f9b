runtime_sources += files(
  'birth_order.c', 'own_table.c', 'proc_files.c', 'proc_links.c', 'proc_list.c', 'proc_path.c',
)
