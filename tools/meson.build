# Each subfolder adds its subcommands to these.
tool_sources = files('main.c')
tool_dependencies = []

subdir('doctor')
subdir('inspect')
