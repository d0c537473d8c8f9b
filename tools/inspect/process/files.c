#include "process/files.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/select.h>
#include <sys/syscall.h>

enum { MOST_FILES = 8, R10 = 10 };
enum argument {
	FD_0 = 1,
	FD_1 = 2,
	FD_2 = 4,
	PATH_0 = 8,
	PATH_1 = 16,
	POLL_SET = 32,
	FD_SETS = 64
};

static const struct {
	enum argument arguments;
	uint16_t count, calls[40];
} shapes[] = {
#define SHAPE(arguments, ...)                                                      \
	{                                                                          \
		arguments, sizeof((uint16_t[]){ __VA_ARGS__ }) / sizeof(uint16_t), \
		{                                                                  \
			__VA_ARGS__                                                \
		}                                                                  \
	}
	SHAPE(FD_0, SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2, SYS_write,
	      SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_vmsplice, SYS_recvfrom,
	      SYS_recvmsg, SYS_recvmmsg, SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_accept,
	      SYS_accept4, SYS_connect),
	SHAPE(FD_0, SYS_fsync, SYS_fdatasync, SYS_syncfs, SYS_sync_file_range, SYS_fallocate,
	      SYS_ftruncate, SYS_readahead, SYS_flock, SYS_fcntl, SYS_ioctl, SYS_fstat,
	      SYS_getdents64, SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_mq_timedsend,
	      SYS_mq_timedreceive, SYS_io_uring_enter),
	SHAPE(FD_0 | FD_1, SYS_sendfile, SYS_tee),
	SHAPE(FD_0 | FD_2, SYS_splice, SYS_copy_file_range),
	SHAPE(PATH_0, SYS_open, SYS_creat, SYS_stat, SYS_lstat, SYS_access, SYS_readlink,
	      SYS_truncate, SYS_unlink, SYS_rename, SYS_mkdir, SYS_chdir),
	SHAPE(PATH_1, SYS_openat, SYS_openat2, SYS_newfstatat, SYS_statx, SYS_faccessat,
	      SYS_faccessat2, SYS_readlinkat, SYS_unlinkat, SYS_renameat, SYS_renameat2,
	      SYS_mkdirat),
	SHAPE(POLL_SET, SYS_poll, SYS_ppoll),
	SHAPE(FD_SETS, SYS_select, SYS_pselect6),
#undef SHAPE
};

static enum argument arguments_of(unsigned call)
{
	for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
		for (size_t k = 0; k < shapes[i].count; k++)
			if (shapes[i].calls[k] == call)
				return shapes[i].arguments;
	return 0;
}

/* The kernel prints an address as 32-bit words in hex, then ':' and the port. NULL if that is 0. */
static char *endpoint_text(const char *word)
{
	size_t digits = strcspn(word, ":");
	unsigned long port = word[digits] ? strtoul(word + digits + 1, NULL, 16) : 0;
	char text[INET6_ADDRSTRLEN];
	uint32_t address[4] = { 0 };

	for (size_t i = 0; i < MIN(digits / 8, G_N_ELEMENTS(address)); i++) {
		g_autofree char *part = g_strndup(word + 8 * i, 8);

		address[i] = strtoul(part, NULL, 16);
	}
	inet_ntop(digits == 8 ? AF_INET : AF_INET6, address, text, sizeof(text));
	return port ? g_strdup_printf(digits == 8 ? "%s:%lu" : "[%s]:%lu", text, port) : NULL;
}

/* The next word of a line, or "". */
static const char *next_word(char **rest)
{
	*rest = *rest ? *rest + strspn(*rest, " ") : NULL;
	return strsep(rest, " ") ?: "";
}

static void add_socket(GHashTable *sockets, const char *table, char *line)
{
	enum { LOCAL = 1, REMOTE = 2, UNIX_INODE = 6, INET_INODE = 9 };
	bool is_unix = !strcmp(table, "unix");
	size_t last = is_unix ? UNIX_INODE : INET_INODE;
	const char *words[INET_INODE + 1];

	for (size_t i = 0; i <= last; i++)
		words[i] = next_word(&line);
	void *inode = (void *)strtoul(words[last], NULL, 10);
	g_autofree char *local = is_unix ? g_strdup(line) : endpoint_text(words[LOCAL]);
	g_autofree char *remote = is_unix ? NULL : endpoint_text(words[REMOTE]);

	if (inode && local)
		g_hash_table_insert(
			sockets, inode,
			g_strconcat(table, " ", local, remote ? " -> " : NULL, remote, NULL));
}

static GHashTable *read_sockets(pid_t pid, pid_t tid)
{
	static const char *const tables[] = { "tcp", "tcp6", "udp", "udp6", "unix" };
	GHashTable *sockets = g_hash_table_new(NULL, NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
		g_autofree char *file = g_strdup_printf("task/%d/net/%s", tid, tables[i]);
		g_autofree char *text = process_file(pid, file);

		for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
			add_socket(sockets, tables[i], line);
	}
	return sockets;
}

struct search {
	struct file_names *names;
	pid_t tid;
	struct reader memory;
	GArray *found;
};

static void add_descriptor(struct search *search, int fd)
{
	static const char socket_prefix[] = "socket:[";
	struct file_names *names = search->names;
	g_autofree char *link =
		g_strdup_printf("/proc/%d/task/%d/fd/%d", names->pid, search->tid, fd);
	g_autoptr(GError) failure = NULL;

	if (fd < 0 || search->found->len == MOST_FILES)
		return;
	g_autofree char *name = g_file_read_link(link, &failure);
	const char *socket = NULL;

	names->was_denied |= g_error_matches(failure, G_FILE_ERROR, G_FILE_ERROR_ACCES);
	if (name && g_str_has_prefix(name, socket_prefix)) {
		names->sockets = names->sockets ?: read_sockets(names->pid, search->tid);
		socket = g_hash_table_lookup(
			names->sockets, (void *)strtoul(name + strlen(socket_prefix), NULL, 10));
	}
	g_array_append_vals(search->found, &(struct awaited_file){ fd, g_strdup(socket ?: name) },
			    1);
}

static void add_path(struct search *search, uint64_t address)
{
	char path[PATH_MAX + 1] = "";
	size_t first = MIN(PAGE_BYTES - address % PAGE_BYTES, PATH_MAX);

	/* It may end just before a page that cannot be read. */
	if (reader_read(search->memory, address, path, first) && strlen(path) == first)
		reader_read(search->memory, address + first, path + first, PATH_MAX - first);
	if (*path)
		g_array_append_vals(search->found, &(struct awaited_file){ -1, g_strdup(path) }, 1);
}

static void add_poll_set(struct search *search, uint64_t address, uint64_t count)
{
	struct pollfd entries[4 * MOST_FILES]; /* some may be switched off */

	count = MIN(count, G_N_ELEMENTS(entries));
	if (reader_read(search->memory, address, entries, count * sizeof(*entries)))
		for (size_t i = 0; i < count; i++)
			add_descriptor(search, entries[i].fd);
}

static void add_fd_sets(struct search *search, const uint64_t *registers)
{
	enum { BITS = 64, MOST_DESCRIPTORS = 1 << 16 };
	int end = MIN((int)registers[RDI], MOST_DESCRIPTORS);

	for (int base = 0; base < end && search->found->len < MOST_FILES; base += BITS) {
		const uint64_t sets[] = { registers[RSI], registers[RDX], registers[R10] };
		uint64_t bits = 0;

		for (size_t i = 0; i < G_N_ELEMENTS(sets); i++)
			bits |= sets[i] ? reader_peek(search->memory, sets[i] + base / 8, 8) : 0;
		for (int fd = base; fd < MIN(base + BITS, end); fd++)
			if (bits >> (fd - base) & 1)
				add_descriptor(search, fd);
	}
}

GArray *files_awaited(struct file_names *names, pid_t tid, const struct thread_view *thread)
{
	const uint64_t *r = thread->registers;
	const uint64_t values[] = { r[RDI], r[RSI], r[RDX] };
	bool waits = thread->activity == PARKED || thread->activity == IN_SYSCALL;
	enum argument arguments = waits ? arguments_of(thread->call) : 0;

	if (!arguments)
		return NULL;
	struct search search = { names, tid, process_reader(names->pid),
				 g_array_new(false, false, sizeof(struct awaited_file)) };

	for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
		if (arguments & FD_0 << i)
			add_descriptor(&search, (int)values[i]);
	if (arguments & (PATH_0 | PATH_1))
		add_path(&search, values[arguments == PATH_1]);
	if (arguments & POLL_SET)
		add_poll_set(&search, r[RDI], r[RSI]);
	if (arguments & FD_SETS)
		add_fd_sets(&search, r);
	return search.found;
}
