/* session.h - the eBPF programs of one view, attached to a process and its descendants. */
#pragma once

#include <trace.h>

#include "process/stack.h"

struct trace_options {
	struct arguments common;
	const struct view *view;
	char **command;
	bool native, timestamps, sample, verbose;
	enum trace_grouping grouping;
	int64_t threshold;
	const char *output;
};

struct session {
	const struct trace_options *options;
	struct layout layout;
	bool is_virtual; /* some traced process has run virtual threads */
	int64_t began;	 /* when the programs were attached */
	bool ran_out;	 /* of processes */
	int64_t poll_until, stopped_at;
	uint64_t dropped; /* by the tool, beside what the kernel lost */
	struct trace_bpf *programs;
	struct ring_buffer *ring;
	char library[32];      /* a path that stays valid when the file is replaced */
	GHashTable *processes; /* from a pid to the link of its probe */
	GHashTable *unwinders; /* by pid; they stay, since views keep their frames */
	GPtrArray *links;
	GThreadPool *detacher;
};

/* The options that only some views take. */
enum { TAKES_GROUPING = 1, TAKES_SAMPLE = 2, TAKES_THRESHOLD = 4, TAKES_OUTPUT = 8 };

struct view {
	const char *name;
	const char *probe, *probe_program;
	const char *kernel_programs[4];
	unsigned takes;
	bool works_natively, wants_latency;
	enum trace_grouping default_grouping;
	int64_t default_threshold, least_threshold;
	uint32_t ring_bytes; /* 0 if events are rare */
	void (*begin)(struct session *session);
	void (*take)(struct session *session, const struct event *event);
	/* Prints an interval's results, or puts them in `json` if that is not NULL. */
	void (*report)(struct session *session, json_t *json);
	void (*tick)(struct session *session);
	void (*end)(struct session *session);
};

extern const struct view latency_view, switches_view, offcpu_view, stalls_view, timeline_view;

/* Loads the programs, or dies saying what that takes. */
struct session *session_open(const struct trace_options *options);
/* Traces a process, and the descendants that it has and will have. */
void session_follow(struct session *session, pid_t pid);
/* Hands the waiting events to the view, first waiting a while for news of processes. */
void session_poll(struct session *session, int64_t span);
/* How many events were lost since the last call. */
uint64_t session_take_lost(struct session *session);
/* Nothing more is counted; what has been can still be read. */
void session_stop(struct session *session);
/* The first call for a process lists its libraries, so it must come while that lives. */
struct unwinder *session_unwinder(struct session *session, pid_t pid);
GPtrArray *session_unwind(struct session *session, const struct stack_event *event);
