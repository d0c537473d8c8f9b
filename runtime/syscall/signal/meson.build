runtime_sources += files(
  'signal_actions.c', 'signal_calls.c', 'signal_catch.c', 'signal_delivery.c', 'signal_exec.c',
  'signal_fatal.c', 'signal_ignored.c', 'signal_kick.c', 'signal_order.c', 'signal_parent.c',
  'signal_queue.c', 'signal_relay.c', 'signal_routing.c', 'signal_sharing.c',
  'signal_staging.c', 'signalfd_state.c',
  'cpu_timers.c', 'stops.c', 'timed_calls.c', 'timer_departure.c', 'timer_relay.c',
  'timer_table.c', 'timers.c',
)
