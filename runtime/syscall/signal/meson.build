runtime_sources += files(
  'signal_actions.c', 'signal_calls.c', 'signal_catch.c', 'signal_delivery.c', 'signal_loan.c',
  'signal_order.c', 'signal_queue.c', 'signal_relay.c', 'signalfd.c',
)
