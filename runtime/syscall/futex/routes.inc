/* Futexes */
[SYS_futex]			= EMULATED(call_futex),
[SYS_futex_waitv]		= EMULATED_BLOCKING(call_futex_waitv),
[SYS_FUTEX_WAKE]		= EMULATED(call_futex_wake),
[SYS_FUTEX_WAIT]		= EMULATED(call_futex_wait),
[SYS_FUTEX_REQUEUE]		= EMULATED(call_futex_requeue),
[SYS_set_robust_list]		= EMULATED(call_set_robust_list),
[SYS_get_robust_list]		= EMULATED(call_get_robust_list),
