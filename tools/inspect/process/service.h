/* service.h - the processes of a service, as they come and go: one with its descendants, or those
 * of a cgroup. */
#pragma once

#include "process/target.h"

/* A process that has the runtime loaded. */
struct member {
	struct target *target;
	char name[NAME_BYTES];
	const char
		*cgroup; /* from the root of its hierarchy; NULL unless the service is a cgroup */
	struct snapshot *now, *before; /* `before` is NULL at the first look at it */
};

struct service {
	pid_t root; /* 0 for a cgroup */
	int handle;
	bool root_only;
	char *folder;
	GPtrArray *members; /* the root first, if it is one */
	unsigned without_weft, unreadable;
	bool has_warned;
};

/* These die if there is no such process or cgroup. */
struct service *service_of_process(pid_t root, bool root_only);
/* Takes a folder, a path from the root of the hierarchy, or the name of a systemd unit. */
struct service *service_of_cgroup(const char *name);
/* Lists the members again, and takes a snapshot of each. Dies if the root has ended or may not be
 * read. Of others that cannot be read, it warns once. */
void service_refresh(struct service *service);
/* Until the monotonic clock reaches `deadline`, or the root ends. */
void service_wait(const struct service *service, int64_t deadline);
/* The path of its cgroup from the root of the hierarchy, or NULL. */
const char *service_cgroup(const struct service *service);
