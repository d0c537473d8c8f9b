/* prelude.h - what glibc's own build defines for every file, as far as its tests need it. */
#define _GNU_SOURCE 1
#define attribute_hidden
#define libc_hidden_proto(...)
#define __set_errno(e) (errno = (e))
#define IS_IN(module) 0
#define TEST_COMPAT(...) 0
#define PTHREAD_IN_LIBC 1
#define TIMEOUTFACTOR 1
#define _STACK_GROWS_DOWN 1
#define _STACK_GROWS_UP 0
#define SIGCANCEL 32
#define SIGTIMER 32
#define SIGSETXID 33
#define is_internal_signal(sig) ((sig) == SIGCANCEL || (sig) == SIGSETXID)
#define TUNABLE_GET_FULL(...) 0
#define TCB_ALIGNMENT 64
#define __thread_pointer __builtin_thread_pointer
#define atomic_load_acquire(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
