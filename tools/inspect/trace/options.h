/* options.h - the command line of `weft trace`. */
#pragma once

#include <trace.h>

#include "common/output.h"

/* Of a profile. The first is none, or folded stacks where the view has nothing else to print. */
enum trace_format { FORMAT_USUAL, FORMAT_FOLDED, FORMAT_PPROF, FORMAT_SVG, FORMAT_HTML };

struct trace_options {
	struct arguments common;
	const struct view *view;
	char **command;
	bool native, timestamps, sample, verbose, idle;
	enum trace_grouping grouping;
	enum trace_format format;
	int64_t threshold;
	uint64_t frequency;
	const char *output; /* "-" for stdout */
	GPtrArray *threads; /* ids, and patterns of names; NULL if none are chosen */
};

/* Exits if the line is wrong. */
void trace_options_parse(struct trace_options *options, int argc, char **argv);
bool is_chosen_thread(const struct trace_options *options, const struct event *event);
