/* Puts hundreds of threads in one kind of blocking call, then lets them go, last first. */
#pragma once

#include "files.h"

enum { CROWD = 200 };

/* What one thread blocks on. Descriptors that are not 0 are closed afterwards. */
struct slot {
	int ends[2], more[2];
	int index;
	long amount;
	struct sockaddr_in address;
	pthread_t thread;
	_Atomic bool entered, returned;
};

struct kind {
	const char *name;
	void (*prepare)(struct slot *), (*block)(struct slot *), (*release)(struct slot *);
};

#define KIND(prepare, block, release)           \
	{                                       \
#block, prepare, block, release \
	}

static const struct kind *kind_under_test;

static void *be_in_crowd(void *data)
{
	struct slot *slot = data;

	slot->entered = true;
	kind_under_test->block(slot);
	slot->returned = true;
	return NULL;
}

static void run_crowd(const struct kind *kind, bool needs_kernel_threads)
{
	static struct slot slots[CROWD];

	dprintf(2, "%s\n", kind->name);
	kind_under_test = kind;
	for (int i = 0; i < CROWD; i++) {
		slots[i] = (struct slot){ .index = i };
		kind->prepare(&slots[i]);
		slots[i].thread = start(be_in_crowd, (long)&slots[i]);
	}
	for (int i = 0; i < CROWD; i++)
		while (!slots[i].entered)
			sleep_ms(1);
	sleep_ms(15);
	if (!needs_kernel_threads)
		check_few_kernel_threads();
	for (struct slot *slot = slots + CROWD; slot-- > slots;) {
		EQ(slot->returned, false);
		kind->release(slot);
	}
	for (struct slot *slot = slots; slot < slots + CROWD; slot++) {
		join(slot->thread);
		for (int i = 0; i < 2; i++) {
			if (slot->ends[i])
				OK(close(slot->ends[i]));
			if (slot->more[i])
				OK(close(slot->more[i]));
		}
	}
}

static void read_byte(struct slot *s)
{
	EQ(get(s->ends[0]), 'x');
}

static void write_byte(struct slot *s)
{
	put(s->ends[1], 'x');
}

static void make_room(struct slot *s)
{
	drain(s->ends[0], s->amount);
}

static void make_pipe(struct slot *s)
{
	OK(pipe(s->ends));
}

static void make_full_pipe(struct slot *s)
{
	make_pipe(s);
	OK(fcntl(s->ends[1], F_SETPIPE_SZ, 4096));
	s->amount = fill(s->ends[1]);
}

static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	OK(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = limit.rlim_max;
	OK(setrlimit(RLIMIT_NOFILE, &limit));
}
