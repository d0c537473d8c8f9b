/* session.h - the eBPF programs of one view, attached to a process and its descendants. */
#pragma once

#include "process/layout.h"
#include "trace/marks.h"
#include "trace/options.h"

struct session {
	const struct trace_options *options;
	struct layout layout;
	bool is_virtual;   /* some traced process has run virtual threads */
	bool has_runtime;  /* the first process has, or is about to */
	int64_t began;	   /* to follow the first process */
	bool ran_out;	   /* of processes */
	unsigned launches; /* that the command has yet to exec, before it is the program */
	int64_t poll_until, stopped_at;
	int64_t new_process_at; /* the last fork or exec */
	uint64_t dropped;	/* by the tool, beside what the kernel lost */
	uint64_t lost_reported, lost_at_sweep;
	struct trace_bpf *programs;
	struct ring_buffer *ring;
	struct mark mark;      /* if the view has probes */
	GHashTable *processes; /* a set of pids */
	struct profile *whole; /* of all intervals, if it goes to a file */
};

/* The options that only some views take. */
enum {
	TAKES_GROUPING = 1 << 0,
	TAKES_THREADS_APART = 1 << 1, /* and no other grouping */
	TAKES_SAMPLE = 1 << 2,
	TAKES_THRESHOLD = 1 << 3,
	TAKES_OUTPUT = 1 << 4,
	TAKES_FORMAT = 1 << 5, /* and an output in that format */
	TAKES_FREQUENCY = 1 << 6,
	TAKES_THREAD = 1 << 7,
	TAKES_IDLE = 1 << 8,
	WORKS_NATIVELY = 1 << 9,
};

struct view {
	const char *name;
	enum trace_gate gate;
	struct {
		const char *name, *program;
	} probes[2];
	const char *kernel_programs[4];
	const char *last_program; /* visits each kernel thread when the trace stops */
	const char *sections[4];  /* of its profile */
	unsigned takes;
	enum trace_grouping default_grouping;
	int64_t default_threshold, least_threshold;
	uint32_t ring_bytes; /* 0 if events are rare */
	void (*configure)(const struct trace_options *options, struct trace_settings *settings);
	void (*begin)(struct session *session);
	void (*take)(struct session *session, const struct event *event);
	/* The process has exited, or has started another program. */
	void (*forget)(struct session *session, const struct event *event);
	/* Prints an interval's results, or puts them in `json` if that is not NULL. */
	void (*report)(struct session *session, json_t *json);
	void (*tick)(struct session *session);
	void (*end)(struct session *session);
};

extern const struct view cpu_view, locks_view, syscalls_view, latency_view, switches_view,
	offcpu_view, stalls_view, timeline_view;

/* Loads the programs, or dies saying what that takes. */
struct session *session_open(const struct trace_options *options);
/* Traces a process, and the descendants that it has and will have. */
void session_follow(struct session *session, pid_t pid);
/* For TRACE_MARK_VARIABLE; negative if the view needs none. */
int session_mark(const struct session *session);
/* Hands the waiting events to the view, first waiting a while for news of processes. */
void session_poll(struct session *session, int64_t span);
/* How many events were lost since the last call. */
uint64_t session_take_lost(struct session *session);
/* Nothing more is counted; what has been can still be read. */
void session_stop(struct session *session);
