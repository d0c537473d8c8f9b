#include "advice/waits.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#define NOT_WAITING WAIT_KINDS
#define SHORTEST_ROUND (10 * MILLISECOND)

struct sampler {
	pid_t pid;
	GArray *shared; /* the start and the end of each shared mapping */
	struct wait_samples samples;
};

static GArray *list_shared_mappings(pid_t pid)
{
	g_autofree char *maps = process_maps(pid);
	GArray *bounds = g_array_new(false, false, sizeof(uint64_t));

	for (char *rest = maps, *line; (line = strsep(&rest, "\n")) && *line;) {
		uint64_t start = g_ascii_strtoull(line, &line, 16);
		uint64_t end = g_ascii_strtoull(line + 1, &line, 16);

		if (line[strlen(" rwx")] == 's')
			g_array_append_vals(bounds, (uint64_t[]){ start, end }, 2);
	}
	return bounds;
}

static bool is_shared(const struct sampler *sampler, uint64_t address)
{
	const uint64_t *bounds = (uint64_t *)sampler->shared->data;

	for (unsigned i = 0; i < sampler->shared->len; i += 2)
		if (address >= bounds[i] && address < bounds[i + 1])
			return true;
	return false;
}

/* Files, devices and named pipes have paths. */
static bool has_path(pid_t pid, pid_t tid, int fd)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/task/%d/fd/%d", pid, tid, fd);
	g_autofree char *name = g_file_read_link(link, NULL);

	return name && *name == '/';
}

static enum wait_kind kind_of_call(const struct sampler *sampler, pid_t tid, long call,
				   uint64_t first, uint64_t second)
{
	switch (call) {
	case SYS_futex:
		return second & FUTEX_PRIVATE_FLAG || !is_shared(sampler, first) ?
			       WAITS_FOR_THREAD :
			       WAITS_IN_KERNEL;
	case SYS_futex_waitv:
		return WAITS_FOR_THREAD;
	case SYS_read:
	case SYS_readv:
	case SYS_write:
	case SYS_writev:
		return has_path(sampler->pid, tid, (int)first) ? WAITS_IN_KERNEL : WAITS_FOR_EVENT;
	case SYS_recvfrom:
	case SYS_recvmsg:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_accept:
	case SYS_accept4:
	case SYS_connect:
	case SYS_poll:
	case SYS_ppoll:
	case SYS_select:
	case SYS_pselect6:
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
	case SYS_epoll_pwait2:
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_restart_syscall:
	case SYS_pause:
	case SYS_rt_sigsuspend:
	case SYS_rt_sigtimedwait:
		return WAITS_FOR_EVENT;
	default: /* a page fault is -1 */
		return WAITS_IN_KERNEL;
	}
}

static char state_of(pid_t pid, pid_t tid)
{
	g_autofree char *file = g_strdup_printf("task/%d/stat", tid);
	g_autofree char *line = process_file(pid, file);
	const char *name_end = line ? strrchr(line, ')') : NULL;

	return name_end && name_end[1] ? name_end[2] : 'X';
}

static enum wait_kind look_at(struct sampler *sampler, pid_t tid)
{
	g_autofree char *file = g_strdup_printf("task/%d/syscall", tid);
	g_autofree char *line =
		sampler->samples.was_denied ? NULL : process_file(sampler->pid, file);
	char *rest;

	if (!line) {
		sampler->samples.was_denied |= errno == EACCES;
		char state = state_of(sampler->pid, tid);

		return state == 'D' ? WAITS_IN_KERNEL :
		       state == 'S' ? WAITS_FOR_EVENT :
				      NOT_WAITING;
	}
	long call = g_ascii_strtoll(line, &rest, 10);

	if (rest == line) /* "running" */
		return NOT_WAITING;
	uint64_t first = g_ascii_strtoull(rest, &rest, 16);

	return kind_of_call(sampler, tid, call, first, g_ascii_strtoull(rest, NULL, 16));
}

static void take_round(struct sampler *sampler, int64_t deadline)
{
	g_autofree char *folder = g_strdup_printf("/proc/%d/task", sampler->pid);
	g_autoptr(GArray) ids = list_ids(folder);
	unsigned start = g_random_int_range(0, (int)MAX(ids->len, 1)); /* time may run out */

	for (unsigned i = 0; i < ids->len && monotonic_ns() < deadline; i++) {
		pid_t tid = g_array_index(ids, pid_t, (start + i) % ids->len);
		enum wait_kind kind = look_at(sampler, tid);
		unsigned *counts =
			g_hash_table_lookup(sampler->samples.by_thread, GINT_TO_POINTER(tid));

		if (kind == NOT_WAITING)
			continue;
		if (!counts) {
			counts = g_new0(unsigned, WAIT_KINDS);
			g_hash_table_insert(sampler->samples.by_thread, GINT_TO_POINTER(tid),
					    counts);
		}
		counts[kind]++;
	}
}

struct wait_samples waits_sample(pid_t pid, int handle, int64_t deadline)
{
	enum { REST_FOR_EACH_ROUND = 9 }; /* so that it takes a tenth of a CPU */
	struct sampler sampler = {
		.pid = pid,
		.shared = list_shared_mappings(pid),
		.samples.by_thread = g_hash_table_new_full(NULL, NULL, NULL, g_free),
	};

	for (bool goes_on = true; goes_on && monotonic_ns() < deadline;) {
		uint64_t cpu_at_first = process_cpu_ns(getpid());

		take_round(&sampler, deadline);
		int64_t rest =
			(int64_t)(process_cpu_ns(getpid()) - cpu_at_first) * REST_FOR_EACH_ROUND;
		int64_t next = monotonic_ns() + MAX(rest, SHORTEST_ROUND);

		goes_on = process_outlives(handle, MIN(next, deadline));
	}
	g_array_unref(sampler.shared);
	return sampler.samples;
}
