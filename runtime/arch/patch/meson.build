runtime_sources += files(
  'code.c', 'object.c', 'patch.c', 'plan.c', 'sites.c',
)
