runtime_sources += files('code.c', 'decode.c', 'object.c', 'patch.c', 'plan.c', 'sites.c')
