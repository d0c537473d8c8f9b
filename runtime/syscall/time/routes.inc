/* Time */
[SYS_nanosleep]			= { EMULATED(call_nanosleep), PROBE(0, BAD_ADDRESS, EFAULT) },
[SYS_clock_nanosleep]		= { EMULATED(call_clock_nanosleep), .cancel = CANCEL_ALWAYS,
				    PROBE(2, BAD_ADDRESS, EFAULT) },
[SYS_clock_gettime]		= { EMULATED(call_clock_gettime) },
[SYS_clock_getres]		= { EMULATED(call_clock_getres) },
[SYS_getrusage]			= { EMULATED(call_getrusage), PROBE(1, BAD_ADDRESS, EFAULT) },
