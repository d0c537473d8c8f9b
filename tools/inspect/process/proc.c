#include "process/proc.h"

#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { THREADS_FIELD = 20, ADDRESS_SPACE_FIELD = 23, PROCESSOR_FIELD = 39 };

int process_open(pid_t pid)
{
	int handle = (int)syscall(SYS_pidfd_open, pid, 0);

	if (handle < 0 && (errno == EINVAL || errno == ENOENT))
		die("%d is a thread, not a process", pid);
	if (handle < 0)
		die("process %d: %s", pid, g_strerror(errno));
	if (!process_outlives(handle, 0))
		die("process %d has exited", pid);
	return handle;
}

bool process_outlives(int handle, int64_t deadline)
{
	struct pollfd end = { .fd = handle, .events = POLLIN };
	int ended;

	do {
		int64_t left = deadline - monotonic_ns();
		struct timespec span = time_to_timespec(MAX(left, 0));

		ended = ppoll(&end, 1, &span, NULL);
	} while (ended < 0 && errno == EINTR);
	return !ended;
}

static bool has_memory(pid_t pid, pid_t tid)
{
	return kernel_thread_field(pid, tid, ADDRESS_SPACE_FIELD) > 0;
}

pid_t process_task(pid_t pid)
{
	if (has_memory(pid, pid))
		return pid;
	g_autofree char *folder = g_strdup_printf("/proc/%d/task", pid);
	g_autoptr(GArray) tids = list_ids(folder);

	for (unsigned i = 0; i < tids->len; i++)
		if (has_memory(pid, g_array_index(tids, pid_t, i)))
			return g_array_index(tids, pid_t, i);
	return pid;
}

char *process_path(pid_t pid, const char *file)
{
	return g_strdup_printf("/proc/%d/%s", process_task(pid), file);
}

bool process_read(pid_t pid, uint64_t address, void *to, size_t size)
{
	struct iovec here = { to, size }, there = { (void *)address, size };
	static _Thread_local pid_t task; /* finding one takes far longer than a read */
	ssize_t got = process_vm_readv(pid, &here, 1, &there, 1, 0);

	if (got < 0 && errno == ESRCH) {
		if (!task || task == pid || (tgkill(pid, task, 0) && errno != EPERM))
			task = process_task(pid);
		got = process_vm_readv(task, &here, 1, &there, 1, 0);
	}
	return got == (ssize_t)size;
}

static bool read_for_reader(const void *pid, uint64_t address, void *to, size_t size)
{
	return process_read(GPOINTER_TO_INT(pid), address, to, size);
}

struct reader process_reader(pid_t pid)
{
	return (struct reader){ read_for_reader, GINT_TO_POINTER(pid) };
}

char *process_file(pid_t pid, const char *file)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, file);
	g_autoptr(GError) failure = NULL;
	char *text = NULL;

	if (!g_file_get_contents(path, &text, NULL, &failure))
		errno = failure->code == G_FILE_ERROR_ACCES || failure->code == G_FILE_ERROR_PERM ?
				EACCES :
				ESRCH;
	return g_steal_pointer(&text);
}

char *process_maps(pid_t pid)
{
	return process_file(process_task(pid), "maps");
}

void process_name(pid_t pid, char name[NAME_BYTES])
{
	g_autofree char *line = process_file(pid, "comm");

	g_strlcpy(name, line ?: "", line && *line ? MIN(strlen(line), NAME_BYTES) : 1);
}

uint64_t process_cpu_ns(pid_t pid)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &time))
		return 0;
	return time_from_timespec(time);
}

bool is_runtime_file(const char *path)
{
	const char *name = strrchr(path, '/');

	return name && g_str_has_prefix(name, "/libweft.so");
}

char *process_find_runtime(pid_t pid, char **path)
{
	g_autofree char *name = process_path(pid, "maps");
	g_autofree char *maps = NULL;
	g_autoptr(GError) failure = NULL;

	if (!g_file_get_contents(name, &maps, NULL, &failure))
		die("cannot read process %d: %s", pid,
		    failure->code == G_FILE_ERROR_NOENT ?
			    "it has exited" :
			    "that takes its own user, or CAP_SYS_PTRACE");
	for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
		if (is_runtime_file(line)) {
			*path = g_strdup(strchr(line, '/'));
			return g_strndup(line, strcspn(line, " "));
		}
	}
	return NULL;
}

GArray *list_ids(const char *folder)
{
	GArray *ids = g_array_new(false, false, sizeof(pid_t));
	g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);

	for (const char *name; entries && (name = g_dir_read_name(entries));) {
		pid_t id = (pid_t)g_ascii_strtoll(name, NULL, 10);

		if (id)
			g_array_append_val(ids, id);
	}
	return ids;
}

static char *read_task_file(pid_t pid, pid_t tid, const char *file)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/%s", pid, tid, file);
	char *text = NULL;

	g_file_get_contents(path, &text, NULL, NULL);
	return g_steal_pointer(&text);
}

long kernel_thread_field(pid_t pid, pid_t tid, unsigned field)
{
	g_autofree char *line = read_task_file(pid, tid, "stat");
	const char *at = line ? strrchr(line, ')') : NULL; /* the end of the second field */

	for (unsigned i = 2; at && i < field; i++)
		at = strchr(at + 1, ' ');
	return at ? g_ascii_strtoll(at, NULL, 10) : -1;
}

static uint64_t number_after(const char *text, const char *key)
{
	const char *at = strstr(text, key);

	return at ? g_ascii_strtoull(at + strlen(key), NULL, 10) : 0;
}

bool kernel_thread_read(pid_t pid, pid_t tid, struct kernel_thread *into)
{
	g_autofree char *times = read_task_file(pid, tid, "schedstat");
	g_autofree char *status = read_task_file(pid, tid, "status");

	if (!times || !status)
		return false;
	*into = (struct kernel_thread){
		.cpu_ns = number_after(times, ""),
		.queued_ns = number_after(times, " "),
		.voluntary = number_after(status, "\nvoluntary_ctxt_switches:"),
		.involuntary = number_after(status, "\nnonvoluntary_ctxt_switches:"),
	};
	return true;
}

GHashTable *kernel_threads_read(pid_t pid)
{
	g_autofree char *folder = g_strdup_printf("/proc/%d/task", pid);
	g_autoptr(GArray) ids = list_ids(folder);
	GHashTable *threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);

	for (unsigned i = 0; i < ids->len; i++) {
		pid_t tid = g_array_index(ids, pid_t, i);
		struct kernel_thread thread;

		if (kernel_thread_read(pid, tid, &thread))
			g_hash_table_insert(threads, GINT_TO_POINTER(tid),
					    g_memdup2(&thread, sizeof(thread)));
	}
	return threads;
}

uint64_t kernel_thread_cpu_ns(pid_t pid, pid_t tid)
{
	g_autofree char *times = read_task_file(pid, tid, "schedstat");

	return times ? number_after(times, "") : 0;
}

unsigned kernel_thread_count(pid_t pid)
{
	long count = kernel_thread_field(pid, pid, THREADS_FIELD);

	return MAX(count, 0);
}

/* The line has an id for each pid namespace, the innermost last. 0 if it has just one. */
static pid_t inner_id(pid_t pid, pid_t tid)
{
	static const char key[] = "\nNSpid:\t";
	g_autofree char *status = read_task_file(pid, tid, "status");
	char *rest = status ? strstr(status, key) : NULL;

	if (!rest)
		return 0;
	rest += strlen(key);
	const char *last = strrchr(strsep(&rest, "\n"), '\t');

	return last ? (pid_t)number_after(last, "\t") : 0;
}

GHashTable *process_outer_ids(pid_t pid)
{
	if (!inner_id(pid, pid))
		return NULL;
	g_autofree char *folder = g_strdup_printf("/proc/%d/task", pid);
	g_autoptr(GArray) tids = list_ids(folder);
	GHashTable *outer = g_hash_table_new(NULL, NULL);

	for (unsigned i = 0; i < tids->len; i++) {
		pid_t tid = g_array_index(tids, pid_t, i), inner = inner_id(pid, tid);

		if (inner)
			g_hash_table_insert(outer, GINT_TO_POINTER(inner), GINT_TO_POINTER(tid));
	}
	return outer;
}

int kernel_thread_node(pid_t pid, pid_t tid)
{
	g_autofree char *folder = g_strdup_printf("/sys/devices/system/cpu/cpu%ld",
						  kernel_thread_field(pid, tid, PROCESSOR_FIELD));
	g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);

	for (const char *name; entries && (name = g_dir_read_name(entries));)
		if (g_str_has_prefix(name, "node"))
			return (int)number_after(name, "node");
	return 0;
}

bool process_is_alive(pid_t pid)
{
	int handle = (int)syscall(SYS_pidfd_open, pid, 0);
	bool alive = handle >= 0 && process_outlives(handle, 0);

	if (handle >= 0)
		close(handle);
	return alive;
}
