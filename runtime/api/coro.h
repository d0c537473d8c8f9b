/* coro.h - a stackless coroutine, as its worker, a finished choice and the tools see it. */
#pragma once

#include "api/alarm.h"
#include "api/future.h"
#include "api/select.h"
#include "api/worker.h"

/* A job's activity. A parked coroutine has its wait reason added. */
enum { CORO_READY, CORO_RUNNING, CORO_PARKED };

struct weft_coro {
	weft_future future;
	struct job job;
	weft_coro_function *function;
	weft_context *context;
	struct choice choice;
	int place;
	uint16_t count;
	uint8_t request;
	bool is_listed;
	union {
		struct select_case one;
		struct select_case *many;
	};
	struct offer on_cancel;
	struct alarm alarm;
	unsigned era; /* in which it was registered */
	struct link link;
	max_align_t tail[]; /* the name, if it has one, and the frame */
};

enum { CORO_REGISTERS = 64 };

/* For the tools: every coroutine that has not ended. */
extern struct coro_register {
	struct mutex lock;
	struct list coroutines;
} CACHE_ALIGNED coro_registers[CORO_REGISTERS];

void coro_run(struct job *job);
void coro_finish_wait(struct choice *choice);
