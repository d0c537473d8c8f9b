#include "trace/marks.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/uio.h>

#include "process/proc.h"

static uint64_t find_gates(int library)
{
	uint64_t address = 0;
	size_t names = 0;
	GElf_Shdr header;

	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(library, ELF_C_READ, NULL);

	elf_getshdrstrndx(elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) &&
		    header.sh_size == sizeof(struct trace_gates) &&
		    !g_strcmp0(elf_strptr(elf, names, header.sh_name), TRACE_GATES_SECTION))
			address = header.sh_addr;
	elf_end(elf);
	if (!address)
		die("the runtime's probes are not those of this tool: use the weft command that came with it");
	return address;
}

/* A file that is open for reading takes only shared locks, so this locks first and then looks. */
static bool claim_byte(int file, off_t place)
{
	struct flock own = { .l_type = F_RDLCK, .l_start = place, .l_len = 1 }, other = own;

	other.l_type = F_WRLCK;
	if (fcntl(file, F_OFD_SETLK, &own) || fcntl(file, F_OFD_GETLK, &other) ||
	    other.l_type == F_UNLCK)
		return true; /* also where the file system has no locks */
	own.l_type = F_UNLCK;
	fcntl(file, F_OFD_SETLK, &own);
	return false;
}

struct mark mark_claim(int library, enum trace_gate gate)
{
	struct mark mark = { find_gates(library), gate, 0 };

	while (!claim_byte(library, gate * TRACE_MARKS + mark.number))
		if (++mark.number == TRACE_MARKS)
			die("%d traces already use this probe of the runtime, which is the most",
			    TRACE_MARKS);
	return mark;
}

/* 0 if there is none, and then `outcome` says why. */
static uint64_t find_library(pid_t pid, enum mark_outcome *outcome)
{
	g_autofree char *maps = process_maps(pid);

	if (!maps) {
		*outcome = errno == EACCES ? MARK_REFUSED : MARK_PROCESS_GONE;
		return 0;
	}
	*outcome = *maps ? MARK_NOT_NEEDED : MARK_PROCESS_GONE;
	char *name = strstr(maps, "/libweft.so");

	if (!name)
		return 0;
	*name = '\0';
	return g_ascii_strtoull(strrchr(maps, '\n') ?: maps, NULL, 16);
}

/* `memory` may be negative: its mode shuts out another user who has only CAP_SYS_PTRACE. */
static bool write_byte(pid_t pid, int memory, uint64_t address, uint8_t value)
{
	struct iovec here = { &value, 1 }, there = { (void *)address, 1 };

	return memory >= 0 ? pwrite(memory, &value, 1, (off_t)address) == 1 :
			     process_vm_writev(process_task(pid), &here, 1, &there, 1, 0) == 1;
}

static enum mark_outcome update(const struct mark *mark, pid_t pid, int memory, bool on)
{
	enum mark_outcome outcome;
	uint64_t base = find_library(pid, &outcome), address = base + mark->gates_offset;
	struct trace_gates gates;
	uint32_t is_active = true;

	if (!base)
		return outcome;
	if (!process_read(pid, address, &gates, sizeof(gates)))
		return errno == EPERM ? MARK_REFUSED :
		       errno == ESRCH ? MARK_PROCESS_GONE :
					MARK_OTHER_LIBRARY;
	if (memcmp(gates.magic, TRACE_GATES_MAGIC, sizeof(gates.magic)) != 0 ||
	    !gates.twin_semaphores[mark->gate])
		return MARK_OTHER_LIBRARY;
	uint8_t old = gates.of[mark->gate].marks, bit = 1 << mark->number;

	if (!!(old & bit) == on)
		return MARKED_IN_TIME;
	if (!write_byte(pid, memory, address + offsetof(struct trace_gates, of[mark->gate].marks),
			old ^ bit))
		return MARK_PROCESS_GONE;
	process_read(pid, (uint64_t)gates.is_active, &is_active, sizeof(is_active));
	return is_active ? MARKED_LATE : MARKED_IN_TIME;
}

static enum mark_outcome change(const struct mark *mark, pid_t pid, bool on)
{
	g_autofree char *path = process_path(pid, "mem");
	/* Should the process exec another program meanwhile, this cannot write to that one. */
	int memory = open(path, O_WRONLY | O_CLOEXEC);
	enum mark_outcome outcome = update(mark, pid, memory, on);

	if (memory >= 0)
		close(memory);
	return outcome;
}

enum mark_outcome mark_set(const struct mark *mark, pid_t pid)
{
	return change(mark, pid, true);
}

void mark_clear(const struct mark *mark, pid_t pid)
{
	change(mark, pid, false);
}
