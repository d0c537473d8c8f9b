runtime_sources += files('calls.c', 'signals.c', 'stub.c', 'stub_entry.S')
