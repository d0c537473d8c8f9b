runtime_sources += files('hooks.c', 'kthread.c')
