/* call_row.h - all that the runtime knows about one syscall. syscall/table.c has the rows, and
 * gives a thread the one for its call in progress. A row of zeros goes straight to the kernel. */
#pragma once

#include "base/base.h"

struct thread;

/* See switch.h for what it may return. */
typedef long call_handler(struct thread *self);

/* From `at_once`: the call is for the handler. */
enum { NOT_AT_ONCE = INT32_MIN };

enum { ARG_0 = 1, ARG_1 = 2, ARG_2 = 4, ARG_3 = 8 };

enum call_kind {
	CALL_OTHER,
	CALL_READS,  /* from its first argument */
	CALL_WRITES, /* so its result shows nothing that another process did */
	CALL_POLLS,
	CALL_LOCKS_MEMORY, /* takes the address space's lock */
};

/* Whether the native API's cancellation ends it while it waits on the pool. */
enum call_cancel { CANCEL_NEVER, CANCEL_UNLESS_FILE, CANCEL_ALWAYS };

/* How to show a seccomp filter a call that the runtime replaces, so that it gets past the filter
 * and then fails: one argument, which filters have no cause to read, is spoiled. */
struct filter_probe {
	bool exists, takes_file;
	uint8_t argument, error;
	int16_t value;
};

struct call_row {
	call_handler *handler;
	call_handler *at_once;	    /* may end the call before that, and cannot park */
	uint8_t counter, promotion; /* of enum counter */
	bool may_block;		    /* so the handler runs as a fiber */
	uint8_t kind, cancel;
	/* Arguments, as ARG_ bits: */
	uint8_t fds;	    /* descriptors, unless the handler looks them up itself */
	uint8_t pipe;	    /* the file whose breaking raises SIGPIPE */
	uint8_t send_flags; /* may hold MSG_NOSIGNAL */
	bool has_paths : 1; /* each of `fds` is a directory, and a path follows it */
	/* Under a seccomp filter: */
	bool exact_in_kernel : 1; /* the program's own call on the pool would do, if more slowly */
	bool tries_carrier : 1;	  /* at first: a worker that is killed leaves its thread waiting */
	struct filter_probe probe;
};
