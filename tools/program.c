#include "program.h"

#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The kernel's limits on a "#!" line, and on scripts that interpret scripts. */
enum { SHEBANG_BYTES = 256, MAX_INTERPRETERS = 5 };

static bool is_executable(const char *path)
{
	struct stat file;

	return stat(path, &file) == 0 && S_ISREG(file.st_mode) && eaccess(path, X_OK) == 0;
}

static bool search_path(const char *command, char path[PATH_MAX])
{
	if (strchr(command, '/'))
		return snprintf(path, PATH_MAX, "%s", command) < PATH_MAX && is_executable(path);
	for (const char *folder = getenv("PATH") ?: "/bin:/usr/bin";; folder++) {
		int length = (int)strcspn(folder, ":");

		if (snprintf(path, PATH_MAX, "%.*s%s%s", length, folder, length ? "/" : "",
			     command) < PATH_MAX &&
		    is_executable(path))
			return true;
		folder += length;
		if (!*folder)
			return false;
	}
}

/* Replaces the path of a script with that of its interpreter. */
static bool follow_shebang(char path[PATH_MAX])
{
	char line[SHEBANG_BYTES];
	FILE *file = fopen(path, "re");

	if (!file)
		return false;
	bool is_script = fgets(line, sizeof(line), file) && sscanf(line, "#!%255s", path) == 1;

	fclose(file);
	return is_script;
}

static bool has_soname(Elf *elf, const GElf_Phdr *dynamic)
{
	Elf_Data *entries =
		elf_getdata_rawchunk(elf, (int64_t)dynamic->p_offset, dynamic->p_filesz, ELF_T_DYN);
	GElf_Dyn entry;

	for (int i = 0; gelf_getdyn(entries, i, &entry); i++)
		if (entry.d_tag == DT_SONAME)
			return true;
	return false;
}

static const char *elf_obstacle(Elf *elf)
{
	GElf_Ehdr header;
	GElf_Phdr segment;

	if (!gelf_getehdr(elf, &header) || (header.e_type != ET_EXEC && header.e_type != ET_DYN))
		return NULL;
	if (gelf_getclass(elf) == ELFCLASS32)
		return "is a 32-bit program";
	if (header.e_machine != EM_X86_64)
		return "is built for another processor";
	/* A soname without an interpreter marks the loader itself, run as a command. */
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_INTERP ||
		    (segment.p_type == PT_DYNAMIC && has_soname(elf, &segment)))
			return NULL;
	return "is statically linked";
}

static const char *privilege_obstacle(const char *path)
{
	struct stat file;

	if (stat(path, &file))
		return NULL;
	if (file.st_mode & S_ISUID)
		return "is setuid";
	if ((file.st_mode & S_ISGID) && (file.st_mode & S_IXGRP))
		return "is setgid";
	if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
		return "has file capabilities";
	return NULL;
}

static bool is_this_launcher(const char *path)
{
	struct stat file, self;

	return !stat(path, &file) && !stat("/proc/self/exe", &self) && file.st_dev == self.st_dev &&
	       file.st_ino == self.st_ino;
}

const char *program_obstacle(const char *command)
{
	char path[PATH_MAX];

	if (!search_path(command, path))
		return NULL;
	for (int depth = 0; depth < MAX_INTERPRETERS && follow_shebang(path); depth++)
		if (!is_executable(path))
			return NULL;

	const char *obstacle = privilege_obstacle(path);
	int fd = obstacle ? -1 : open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return obstacle;
	elf_version(EV_CURRENT);

	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);

	obstacle = elf_obstacle(elf);
	elf_end(elf);
	close(fd);
	/* The launcher is static too, but hands the preload on. */
	return obstacle && is_this_launcher(path) ? NULL : obstacle;
}
