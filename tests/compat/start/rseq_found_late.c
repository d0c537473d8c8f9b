/* Every thread's rseq area is live whenever the program comes to look for it: by dlsym, as librseq
 * does, or through a library that it loads. This file must not name __rseq_offset. */
#include "cpu_counters.h"
#include "skip.h"
#include <asm/prctl.h>
#include <dlfcn.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { THREADS = 24, INCREMENTS = 2000, FIRST_VIRTUAL_ID = 1 << 22 };
enum way { DLSYM_FIRST, DLSYM, OWN_GS, IN_CHILD, ALONE_AGAIN, DLOPEN, DLOPEN_DEEP, DLMOPEN, WAYS };
enum pastime { SPIN, READ, MAKE_THREADS, REPLACE_ROBUST_LIST, PASTIMES };

static const char *library;
static _Atomic ptrdiff_t offset;
static _Atomic bool is_found;
static pthread_barrier_t everyone;
static int gate[2];

static struct rseq *area_at(ptrdiff_t distance)
{
	return (void *)((char *)__builtin_thread_pointer() + distance);
}

static long call_rseq(struct rseq *area, int flags)
{
	unsigned size = __rseq_size < 32 ? 32 : __rseq_size;

	return syscall(SYS_rseq, area, size, flags, SIGNATURE);
}

static ptrdiff_t look_up(enum way way)
{
	if (way == OWN_GS)
		OK(syscall(SYS_arch_prctl, ARCH_SET_GS, gate));
	if (way < DLOPEN)
		return *(const ptrdiff_t *)dlsym(RTLD_NEXT, "__rseq_offset");
	void *loaded = dlmopen(way == DLMOPEN ? LM_ID_NEWLM : LM_ID_BASE, library,
			       way == DLOPEN_DEEP ? RTLD_NOW | RTLD_DEEPBIND : RTLD_LAZY);

	return ((ptrdiff_t(*)(void))dlsym(loaded, "area_offset"))();
}

static void find(enum way way)
{
	offset = look_up(way);
	is_found = true;
}

/* The look at the area comes before any syscall. */
static void *check_if_found(void *unused)
{
	if (is_found) {
		OK(*(volatile int *)&area_at(offset)->cpu_id);
		FAILS(call_rseq(area_at(offset), 0), EBUSY);
	}
	return unused;
}

static void *pass_time_and_count(void *number)
{
	static __thread struct robust_list_head own_list;
	enum pastime pastime = (long)number % PASTIMES;

	own_list.list.next = &own_list.list;
	if (pastime == REPLACE_ROBUST_LIST)
		OK(syscall(SYS_set_robust_list, &own_list, sizeof(own_list)));
	pthread_barrier_wait(&everyone);
	if (pastime == READ || pastime == REPLACE_ROBUST_LIST)
		get(gate[0]);
	while (!is_found)
		if (pastime == MAKE_THREADS)
			join(start(check_if_found, 0));
	check_if_found(NULL);
	for (int i = 0; i < INCREMENTS;)
		i += try_increment(area_at(offset));
	return NULL;
}

static void find_among_threads(enum way way)
{
	pthread_t threads[THREADS];
	long sum = 0;

	OK(pipe(gate));
	EQ(pthread_barrier_init(&everyone, NULL, THREADS + 1), 0);
	for (int i = 0; i < THREADS; i++)
		threads[i] = start(pass_time_and_count, i);
	pthread_barrier_wait(&everyone);
	if (!is_found)
		find(way);
	check_if_found(NULL);
	for (int i = 0; i < THREADS; i++)
		put(gate[1], 'g');
	for (int i = 0; i < THREADS; i++)
		join(threads[i]);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		sum += counters[cpu][0];
	EQ(sum, THREADS * INCREMENTS);
}

static void find_alone(long way)
{
	find(way);
	check_if_found(NULL);
	join(start(check_if_found, 0));
}

static void *fork_and_find(void *unused)
{
	EQ(fails_apart("child", find_alone, DLSYM), 0);
	return unused;
}

static void try_way(long way)
{
	if (way == DLSYM_FIRST)
		find(way);
	if (way == IN_CHILD) {
		join(start(fork_and_find, 0));
	} else if (way == ALONE_AGAIN) {
		join(start(check_if_found, 0));
		while (unshare(CLONE_THREAD))
			EQ(errno, EINVAL); /* the kernel has yet to reap the thread */
		find_alone(way);
	} else {
		find_among_threads(way);
	}
}

static void *register_own(void *unused)
{
	static __thread _Alignas(64) struct rseq own[2];

	OK(call_rseq(own, 0));
	OK(*(volatile int *)&own->cpu_id);
	return unused;
}

/* glibc registers no area for the threads of one that has given up its own. */
static void give_up_area(long unused __attribute__((unused)))
{
	join(start(check_if_found, 0));
	find(DLSYM);
	OK(call_rseq(area_at(offset), RSEQ_FLAG_UNREGISTER));
	join(start(register_own, 0));
	register_own(NULL);
}

static ptrdiff_t *told;

static void tell_offset(long way)
{
	*told = look_up(way);
}

/* tcmalloc takes the refusal to mean that glibc has the place. Neither that nor sched_getcpu gives
 * a virtual thread an area, which would slow its switches. */
static void *stay_ordinary(void *unused)
{
	static __thread _Alignas(64) struct rseq own[2];

	FAILS(call_rseq(own, 0), EINVAL);
	OK(sched_getcpu());
	EQ(*(volatile int *)&area_at(*told)->cpu_id < 0, gettid() >= FIRST_VIRTUAL_ID);
	return unused;
}

int main(int count, char **words)
{
	EQ(count, 2);
	library = words[1];
	need(__rseq_size, "glibc's rseq area");
	for (long way = 0; way < WAYS; way++)
		EQ(fails_apart("way", try_way, way) ? way : -1, -1);
	EQ(fails_apart("giving up", give_up_area, 0), 0);
	told = mmap(NULL, sizeof(*told), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	EQ(fails_apart("telling", tell_offset, DLSYM), 0);
	OK(*(volatile int *)&area_at(*told)->cpu_id); /* before any thread */
	run_threads(3, stay_ordinary);
}
