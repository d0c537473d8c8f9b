#include "trace/profile/maps.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "process/proc.h"
#include "process/symbols.h"

enum { LONGEST_KERNEL_FUNCTION = 1 << 20, LONGEST_LINE = 4096, LARGEST_MAP = 1 << 30 };

struct jit_map {
	int folder; /* the process's own /tmp; negative once it has ended */
	char name[32];
	uid_t user;
	struct stat as_read;
	int64_t looked_at;
	bool was_reported;
	struct symbol_table *symbols;
};

static GHashTable *maps;

static const char *interned_name(struct symbol_table *symbols, uint64_t address)
{
	const struct symbol *symbol = symbols ? symbol_table_find(symbols, address) : NULL;
	g_autofree char *name = symbol ? printable(symbol->name) : NULL;

	return g_intern_string(name);
}

static void free_map(void *data)
{
	struct jit_map *map = data;

	g_clear_pointer(&map->symbols, symbol_table_free);
	g_free(map);
}

static struct jit_map *map_of(pid_t pid)
{
	maps = maps ?: g_hash_table_new_full(NULL, NULL, NULL, free_map);
	return g_hash_table_lookup(maps, GINT_TO_POINTER(pid));
}

static uint64_t last_number_of(const char *status, const char *key)
{
	const char *line = strstr(status, key);
	g_autofree char *copy = line ? g_strndup(line + 1, strcspn(line + 1, "\n")) : NULL;

	return copy ? g_ascii_strtoull(strrchr(copy, '\t'), NULL, 10) : 0;
}

void jit_map_expect(pid_t pid)
{
	if (map_of(pid) && map_of(pid)->folder >= 0)
		return;
	g_autofree char *status = process_file(pid, "status");
	g_autofree char *folder = process_path(pid, "root/tmp");
	int fd = status ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;

	if (fd < 0)
		return;
	struct jit_map *map = g_new0(struct jit_map, 1);

	map->folder = fd;
	map->user = last_number_of(status, "\nUid:\t");
	g_snprintf(map->name, sizeof(map->name), "perf-%lu.map",
		   last_number_of(status, "\nNSpid:\t"));
	g_hash_table_insert(maps, GINT_TO_POINTER(pid), map);
}

/* Each line is START SIZE NAME. A later one replaces the code of an earlier. */
static struct symbol_table *parse_map(FILE *file)
{
	struct symbol_table *symbols = symbol_table_new();
	char line[LONGEST_LINE];

	for (int64_t number = 0; fgets(line, sizeof(line), file); number++) {
		char *size, *name;
		struct symbol symbol = { .start = g_ascii_strtoull(line, &size, 16),
					 .rank = number };

		symbol.size = g_ascii_strtoull(size, &name, 16);
		symbol.name = g_strstrip(name);
		if (symbol.size && *symbol.name)
			symbol_table_add(symbols, symbol);
	}
	return symbols;
}

/* Anybody can write to /tmp, so only a file of the process's user or of root counts. */
static void read_if_changed(struct jit_map *map)
{
	struct stat now;

	map->looked_at = monotonic_ns();
	if (map->folder < 0 || fstatat(map->folder, map->name, &now, AT_SYMLINK_NOFOLLOW) ||
	    !S_ISREG(now.st_mode) ||
	    (now.st_size == map->as_read.st_size &&
	     !memcmp(&now.st_mtim, &map->as_read.st_mtim, sizeof(now.st_mtim))))
		return;
	int fd = openat(map->folder, map->name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	const char *fault = !file || fstat(fd, &now)		  ? g_strerror(errno) :
			    now.st_uid && now.st_uid != map->user ? "it is another user's" :
			    now.st_size > LARGEST_MAP		  ? "it is over 1 GiB" :
								    NULL;

	map->as_read = now;
	g_clear_pointer(&map->symbols, symbol_table_free);
	if (fault)
		error(0, 0, "ignoring /tmp/%s: %s", map->name, fault);
	else
		map->symbols = parse_map(file);
	if (file)
		fclose(file);
}

const char *jit_map_name(pid_t pid, uint64_t address)
{
	struct jit_map *map = map_of(pid);

	if (map && monotonic_ns() - map->looked_at > SECOND)
		read_if_changed(map);
	return map ? interned_name(map->symbols, address) : NULL;
}

void jit_map_retire(pid_t pid)
{
	struct jit_map *map = map_of(pid);

	if (!map || map->folder < 0)
		return;
	read_if_changed(map);
	close(map->folder);
	map->folder = -1;
	if (!map->symbols)
		g_hash_table_remove(maps, GINT_TO_POINTER(pid));
}

static gboolean refresh(void *pid G_GNUC_UNUSED, void *data, void *unused G_GNUC_UNUSED)
{
	struct jit_map *map = data;
	bool is_spent = map->was_reported;

	map->was_reported = map->folder < 0;
	read_if_changed(map);
	return is_spent;
}

void jit_maps_refresh(void)
{
	if (maps)
		g_hash_table_foreach_remove(maps, refresh, NULL);
}

/* Each line is ADDRESS TYPE NAME, and perhaps a module. */
static struct symbol_table *read_kernel_symbols(void)
{
	struct symbol_table *symbols = symbol_table_new();
	FILE *file = fopen("/proc/kallsyms", "re");
	char line[LONGEST_LINE], *rest;
	bool has_addresses = false;

	while (file && fgets(line, sizeof(line), file)) {
		uint64_t start = g_ascii_strtoull(line, &rest, 16);

		if (!start || strlen(rest) < 4 || !strchr("tTwW", rest[1]))
			continue;
		rest[3 + strcspn(rest + 3, "\t\n")] = '\0';
		symbol_table_add(symbols, (struct symbol){ start, LONGEST_KERNEL_FUNCTION, rest + 3,
							   g_ascii_isupper(rest[1]) });
		has_addresses = true;
	}
	if (file)
		fclose(file);
	if (!has_addresses)
		error(0, 0,
		      "cannot name the kernel's functions: that takes CAP_SYSLOG, and "
		      "kernel.kptr_restrict below 2");
	return symbols;
}

const char *kernel_function(uint64_t address)
{
	static struct symbol_table *symbols;

	symbols = symbols ?: read_kernel_symbols();
	return interned_name(symbols, address);
}
