/* arguments.h - what the commands' lines have in common, and how a command fails. */
#pragma once

#include <argp.h>
#include <error.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/clock.h"

struct arguments {
	pid_t pid;
	bool json;
	int64_t interval; /* 0 if not given */
	uint64_t count;	  /* likewise */
};

enum { KEY_JSON = 0x100, FIRST_OWN_KEY };

#define PID_OPTION                                                                       \
	{                                                                                \
		.name = "pid", .key = 'p', .arg = "PID", .doc = "The process to look at" \
	}
#define JSON_OPTION                                                                        \
	{                                                                                  \
		.name = "json", .key = KEY_JSON, .doc = "Print JSON, one object to a line" \
	}

/* Takes -p, --json and the words [interval [count]], and insists on -p at the end. */
error_t arguments_parse(struct arguments *into, int key, char *word, struct argp_state *state);
/* "2", "0.5s", "10 ms", "600US": in nanoseconds, from 1 microsecond to a day. */
int64_t parse_duration(const char *word, int64_t default_unit, struct argp_state *state);
/* The index of a word in a list that ends with NULL, whatever its case. */
unsigned parse_choice(const char *word, const char *const *choices, struct argp_state *state);

/* Says why, and exits with 1. */
__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);
/* Dies if stdout could not be written. */
void flush_output(void);
int64_t monotonic_ns(void);
