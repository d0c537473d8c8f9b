runtime_sources += files(
  'census.c', 'class.c', 'hogs.c', 'ids.c', 'keeper.c', 'killed.c', 'lease.c', 'limits.c',
  'monitor.c', 'policy.c', 'promote.c', 'review.c', 'roster.c', 'settings.c', 'staff.c', 'supply.c',
)
