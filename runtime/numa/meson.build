runtime_sources += files(
  'machine.c', 'placement.c', 'topology.c',
)
