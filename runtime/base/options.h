/* options.h - the one table of settings, behind the WEFT_* variables and `weft run`'s flags. */
#pragma once

#include "base/mask.h"

enum { MAX_CARRIERS = 1024 };

#define UNLIMITED_THREADS UINT32_MAX

enum io_backend { IO_AUTOMATIC, IO_URING, IO_EPOLL };

enum policy { POLICY_AUTOMATIC, POLICY_VIRTUAL, POLICY_KERNEL };

enum pinning { PIN_NODE, PIN_CPU, PIN_NONE };

/* CPUs or nodes as numactl takes them: "0-3,8", "!4" for all but 4, "+0" for the first allowed. */
struct id_list {
	bool given, inverted, relative;
	struct cpu_mask ids;
};

struct options {
	unsigned carriers; /* 0: one for each usable CPU */
	enum io_backend io;
	enum pinning pin;
	_Atomic enum policy policy;
	unsigned max_threads; /* 0: as pids.max and RLIMIT_NPROC say */
	struct id_list cpus, nodes;
	bool require;
	bool stats;
	bool verbose;
	bool chaos;
};

struct option_spec {
	const char *name;
	char letter; /* 0 if there is no short form */
	const char *variable;
	const char *argument; /* NULL for a switch */
	const char *help;
	const char *expected; /* completes "expected ..." in an error */
	/* Takes the value in lower case, without surrounding blanks. NULL if any text will do. */
	bool (*parse)(const char *value, struct options *into);
};

extern const struct option_spec option_specs[];
extern const size_t option_count;
extern const char *const policy_names[POLICY_KERNEL + 1];
/* The settings of this process, fixed before its main() starts, but for the policy. */
extern struct options options;

/* The value comes from outside the process, so it may be anything. */
static inline const char *policy_name(void)
{
	enum policy policy = LOAD(&options.policy, relaxed);

	return policy_names[policy <= POLICY_KERNEL ? policy : POLICY_AUTOMATIC];
}

/* A variable that is missing, empty or blank. */
bool option_is_unset(const char *value);
/* Leaves `into` alone if the value is wrong. */
bool option_parse(const struct option_spec *spec, const char *value, struct options *into);
/* Reads the WEFT_* variables. A wrong value gets a warning and keeps its default. */
void options_import(char **environment);
/* Empties the lists that count from the CPUs or nodes allowed now, once they have narrowed those.
 */
void options_retire_relative(char **environment);
/* The value of a variable, or NULL. */
const char *environment_find(char **environment, const char *name);
