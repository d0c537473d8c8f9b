/* Futexes */
[SYS_futex]			= { EMULATED(call_futex), PROBE(0, 1, EINVAL) },
[SYS_futex_waitv]		= { EMULATED_BLOCKING(call_futex_waitv), PROBE(0, 0, EINVAL) },
[SYS_FUTEX_WAKE]		= { EMULATED(call_futex_wake) },
[SYS_FUTEX_WAIT]		= { EMULATED(call_futex_wait) },
[SYS_FUTEX_REQUEUE]		= { EMULATED(call_futex_requeue) },
[SYS_set_robust_list]		= { EMULATED(call_thread_robust_list), PROBE(1, 0, EINVAL) },
[SYS_get_robust_list]		= { EMULATED(call_get_robust_list), PROBE(0, -1, ESRCH) },
