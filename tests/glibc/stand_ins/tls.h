/* tls.h - stands in for glibc's internal header: the tests only look at the rseq area. */
#pragma once

#include <sys/rseq.h>

struct pthread {
	struct rseq rseq_area;
};

#define THREAD_SELF ((struct pthread *)((char *)__builtin_thread_pointer() + __rseq_offset))
#define THREAD_GETMEM_VOLATILE(self, member) (*(volatile int *)&(self)->member)
