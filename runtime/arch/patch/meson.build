runtime_sources += files(
  'code.c', 'patch.c', 'plan.c', 'sites.c',
)
