runtime_sources += files(
  'arrival.c', 'direct_locks.c', 'early_rings.c', 'escort.c', 'futex.c', 'futex2.c', 'futex_pi.c',
  'futex_table.c', 'lending.c', 'outsiders.c', 'requeue.c', 'rings.c', 'robust.c', 'shared_locks.c',
  'shared_ranges.c', 'stand_in.c',
)
