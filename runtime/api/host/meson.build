runtime_sources += files('checkers.c', 'exceptions.c', 'streams.c', 'traits.c')
