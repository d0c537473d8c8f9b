/* target.c - opens a process, and reads and sets its policy. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "arch/instructions.h"
#include "process/record.h"

bool target_is_there(const struct target *target)
{
	char magic[sizeof(DESCRIPTION_MAGIC)];

	return process_read(target->pid, target->description_at, magic, sizeof(magic)) &&
	       !memcmp(magic, DESCRIPTION_MAGIC, sizeof(magic)) &&
	       process_outlives(target->handle, 0);
}

void target_lost(const struct target *target)
{
	die("process %d has exited, or has started another program", target->pid);
}

bool process_has_runtime(pid_t pid)
{
	g_autofree char *path = NULL;
	g_autofree char *range = process_find_runtime(pid, &path);

	return range;
}

#define REFUSE(failure, code, ...) \
	(g_set_error(failure, g_quark_from_static_string("target"), code, __VA_ARGS__), false)

/* False, with errno set, if the mappings cannot be read. */
static bool find_runtime(struct target *target)
{
	g_autofree char *maps = process_maps(target->pid);

	for (char *rest = maps, *line, *dash; (line = strsep(&rest, "\n"));) {
		if (!is_runtime_file(line))
			continue;
		uint64_t start = g_ascii_strtoull(line, &dash, 16);

		target->runtime_start = target->runtime_start ?: start;
		target->runtime_end = g_ascii_strtoull(dash + 1, NULL, 16);
	}
	return maps;
}

static bool read_description(struct target *target, GError **failure)
{
	struct reader memory = process_reader(target->pid);
	char byte;
	bool denied = !find_runtime(target) ?
			      errno == EACCES :
			      target->runtime_start &&
				      !reader_read(memory, target->runtime_start, &byte, 1) &&
				      errno == EPERM;

	if (denied)
		return REFUSE(failure, TARGET_UNREADABLE, "cannot read process %d: that takes %s",
			      target->pid, PTRACE_RIGHT);
	target->description_at = layout_find(memory, target->runtime_start, target->runtime_end);
	g_autofree char *complaint = layout_read(&target->layout, memory, target->description_at);

	if (!process_outlives(target->handle, 0))
		return REFUSE(failure, TARGET_GONE, "process %d has exited", target->pid);
	/* Until the loader has relocated the library, its addresses are small. */
	if (!target->description_at ||
	    (!complaint && target->layout.active_at < target->runtime_start))
		return REFUSE(failure, TARGET_WITHOUT_WEFT, "process %d is not under weft",
			      target->pid);
	if (!complaint && peek(target, target->layout.excluded_at, 1))
		return REFUSE(
			failure, TARGET_WITHOUT_WEFT,
			"process %d is not under weft: WEFT_ONLY or WEFT_EXCEPT leaves it out",
			target->pid);
	return !complaint ||
	       REFUSE(failure, TARGET_UNREADABLE, "process %d: %s", target->pid, complaint);
}

struct target *target_try_open(pid_t pid, GError **failure)
{
	struct target *target = g_new0(struct target, 1);

	target->pid = pid;
	target->opened_at = monotonic_ns();
	target->opened_at_ticks = cpu_counter();
	target->handle = (int)syscall(SYS_pidfd_open, pid, 0);
	bool is_open =
		target->handle >= 0 ?
			read_description(target, failure) :
			REFUSE(failure,
			       errno == EMFILE || errno == ENFILE ? TARGET_UNREADABLE : TARGET_GONE,
			       "process %d: %s", pid, g_strerror(errno));

	if (!is_open)
		g_clear_pointer(&target, target_close);
	return target;
}

struct target *target_open(pid_t pid)
{
	g_autoptr(GError) failure = NULL;

	close(process_open(pid)); /* it has the better messages */
	struct target *target = target_try_open(pid, &failure);

	if (!target)
		die("%s", failure->message);
	return target;
}

void target_close(struct target *target)
{
	if (target->handle >= 0)
		close(target->handle);
	g_free(target);
}

bool target_is_active(const struct target *target)
{
	return peek(target, target->layout.active_at, sizeof(uint32_t));
}

bool process_is_multiplexed(pid_t pid)
{
	g_autoptr(GError) failure = NULL;
	struct target *target = target_try_open(pid, &failure);

	if (!target && failure->code == TARGET_UNREADABLE)
		die("%s", failure->message);
	if (!target)
		return false;
	bool active = target_is_active(target);

	target_close(target);
	return active;
}

const char *target_try_policy(const struct target *target)
{
	const struct layout *layout = &target->layout;
	uint32_t value;

	if (!process_read(target->pid, layout->lease.policy_at, &value, sizeof(value)))
		return NULL;
	for (unsigned i = 0; i < POLICY_COUNT; i++)
		if (value == layout->lease.policies[i])
			return policy_words[i];
	return NULL;
}

const char *target_policy(const struct target *target)
{
	const char *policy = target_try_policy(target);

	if (!target_is_there(target))
		target_lost(target);
	if (!policy)
		die("the runtime's description is damaged at 'address.policy'");
	return policy;
}

void target_set_policy(const struct target *target, unsigned policy)
{
	uint64_t address = target->layout.lease.policy_at;
	uint32_t value = target->layout.lease.policies[policy];
	struct iovec here = { &value, sizeof(value) }, there = { (void *)address, sizeof(value) };
	g_autofree char *path = process_path(target->pid, "mem");
	/* This stays with the program that is checked below, should the process exec another. */
	int memory = open(path, O_WRONLY | O_CLOEXEC);

	target_policy(target);
	/* The file's mode shuts out another user who has only CAP_SYS_PTRACE. */
	ssize_t written =
		memory >= 0 ? pwrite(memory, &value, sizeof(value), (off_t)address) :
			      process_vm_writev(process_task(target->pid), &here, 1, &there, 1, 0);

	if (written < 0)
		die("cannot write to process %d: %s", target->pid, g_strerror(errno));
	if (!written)
		target_lost(target);
	if (memory >= 0)
		close(memory);
}
