runtime_sources += files(
  'region.c', 'stacks.c',
)
