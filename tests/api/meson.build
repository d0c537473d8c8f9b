# `ninja bench-api` builds the benchmark, which is not a test.
bench_api = executable('bench-api', 'bench.c', '../../examples/api/must.h',
  c_args: '-I' + meson.project_source_root() / 'examples/api',
  kwargs: api_program)
alias_target('bench-api', bench_api)
