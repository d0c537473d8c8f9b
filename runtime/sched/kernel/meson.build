runtime_sources += files(
  'census.c', 'ids.c', 'keeper.c', 'killed.c', 'lease.c', 'limits.c', 'monitor.c', 'policy.c',
  'promote.c', 'review.c', 'roster.c', 'supply.c',
)
