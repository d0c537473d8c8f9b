#include "core/image.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "process/proc.h"

enum { NOTE_ALIGNMENT = 4, NOTE_SHADOW_STACK = 0x204 };

static void append_padded(GByteArray *notes, const void *data, size_t size)
{
	static const uint8_t zeros[NOTE_ALIGNMENT];

	g_byte_array_append(notes, data, size);
	g_byte_array_append(notes, zeros, ALIGN_UP(size, NOTE_ALIGNMENT) - size);
}

void notes_append(GByteArray *notes, const char *owner, uint32_t type, const void *data,
		  size_t size)
{
	Elf64_Nhdr header = { .n_namesz = strlen(owner) + 1, .n_descsz = size, .n_type = type };

	append_padded(notes, &header, sizeof(header));
	append_padded(notes, owner, header.n_namesz);
	append_padded(notes, data, size);
}

/* The note has a count, the page size, three words for each mapping, and then their paths. */
static void find_runtime(struct image *image, const char *note, size_t size)
{
	struct {
		uint64_t start, end, page;
	} mapping;
	const size_t first = 2 * sizeof(uint64_t);
	uint64_t count = 0;

	memcpy(&count, note, MIN(size, sizeof(count)));
	if (size < first || count > (size - first) / sizeof(mapping))
		return;
	const char *path = note + first + count * sizeof(mapping), *end = note + size;

	for (uint64_t i = 0; i < count && memchr(path, 0, end - path);
	     i++, path += strlen(path) + 1) {
		if (!is_runtime_file(path))
			continue;
		memcpy(&mapping, note + first + i * sizeof(mapping), sizeof(mapping));
		image->runtime_start = image->runtime_start ?: mapping.start;
		image->runtime_end = mapping.end;
	}
}

static bool belongs_to_thread(uint32_t type)
{
	return type == NT_FPREGSET || type == NT_PRXFPREG || type == NT_X86_XSTATE ||
	       type == NT_386_TLS || type == NT_386_IOPERM || type == NOTE_SHADOW_STACK;
}

static void add_note(struct image *image, const char *owner, uint32_t type, const char *data,
		     size_t size)
{
	GArray *threads = image->threads;
	bool is_linux = !strcmp(owner, "CORE") || !strcmp(owner, "LINUX");
	struct image_thread thread;

	if (is_linux && type == NT_PRSTATUS) {
		if (size != sizeof(thread.status))
			die("%s is damaged: a thread's note has the wrong size", image->title);
		memcpy(&thread.status, data, size);
		thread.other_notes = g_byte_array_new();
		g_array_append_val(threads, thread);
		return;
	}
	if (is_linux && belongs_to_thread(type) && threads->len) {
		notes_append(
			g_array_index(threads, struct image_thread, threads->len - 1).other_notes,
			owner, type, data, size);
		return;
	}
	if (is_linux && type == NT_SIGINFO && threads->len > 1) /* gdb writes one for each */
		return;
	if (is_linux && type == NT_SIGINFO)
		memcpy(&image->signal, data, MIN(size, sizeof(image->signal)));
	if (is_linux && type == NT_FILE)
		find_runtime(image, data, size);
	notes_append(image->process_notes, owner, type, data, size);
}

static void read_notes(struct image *image, Elf *elf, const Elf64_Phdr *segment)
{
	Elf_Data *notes = elf_getdata_rawchunk(elf, (int64_t)segment->p_offset, segment->p_filesz,
					       ELF_T_NHDR);
	size_t owner_at, data_at;
	GElf_Nhdr note;

	for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &owner_at, &data_at));) {
		g_autofree char *owner = g_strndup((char *)notes->d_buf + owner_at, note.n_namesz);

		add_note(image, owner, note.n_type, (char *)notes->d_buf + data_at, note.n_descsz);
	}
}

static int compare_segments(const void *a, const void *b)
{
	const Elf64_Phdr *one = a, *other = b;

	return (one->p_vaddr > other->p_vaddr) - (one->p_vaddr < other->p_vaddr);
}

static void read_segments(struct image *image, Elf *elf, const GElf_Ehdr *header)
{
	GElf_Phdr segment;
	size_t count = 0;

	elf_getphdrnum(elf, &count);
	for (size_t i = 0; i < MAX(count, 1); i++) {
		if (!gelf_getphdr(elf, (int)i, &segment) ||
		    (segment.p_filesz && (segment.p_offset > image->size ||
					  segment.p_filesz > image->size - segment.p_offset)))
			die("%s is cut short, as by `ulimit -c` or a full disk", image->title);
		if (segment.p_type == PT_LOAD && segment.p_filesz)
			g_array_append_val(image->segments, segment);
		if (segment.p_type != PT_NOTE)
			continue;
		if (image->note_header_at)
			die("%s has several segments of notes, where Linux writes one",
			    image->title);
		image->note_header_at = header->e_phoff + i * sizeof(segment);
		read_notes(image, elf, &segment);
	}
	g_array_sort(image->segments, compare_segments);
}

struct image *image_open(const char *path)
{
	struct image *image = g_new0(struct image, 1);
	GElf_Ehdr header;
	struct stat file;

	image->title = printable(path);
	image->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (image->fd < 0 || fstat(image->fd, &file))
		die("cannot read %s: %s", image->title, g_strerror(errno));
	if (!S_ISREG(file.st_mode))
		die("%s is not a regular file", image->title);
	image->size = file.st_size;
	image->segments = g_array_new(false, false, sizeof(Elf64_Phdr));
	image->threads = g_array_new(false, false, sizeof(struct image_thread));
	image->process_notes = g_byte_array_new();
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(image->fd, ELF_C_READ, NULL);

	if (!gelf_getehdr(elf, &header) || header.e_type != ET_CORE)
		die("%s is not a core file. If it is compressed, unpack it, as `coredumpctl dump` does",
		    image->title);
	if (header.e_machine != EM_X86_64 || gelf_getclass(elf) != ELFCLASS64)
		die("%s is not from an x86-64 process", image->title);
	read_segments(image, elf, &header);
	elf_end(elf);
	if (!image->threads->len)
		die("%s is damaged: it has no threads", image->title);
	return image;
}

static int compare_with_address(const void *address, const void *element)
{
	const Elf64_Phdr *segment = element;
	uint64_t at = *(const uint64_t *)address;

	return at < segment->p_vaddr ? -1 : at - segment->p_vaddr >= segment->p_filesz;
}

static bool read_memory(const void *source, uint64_t address, void *to, size_t size)
{
	const struct image *image = source;

	for (size_t part; size; size -= part, address += part, to = (char *)to + part) {
		const Elf64_Phdr *segment =
			bsearch(&address, image->segments->data, image->segments->len,
				sizeof(*segment), compare_with_address);

		if (!segment)
			return false;
		uint64_t offset = address - segment->p_vaddr;

		part = MIN(size, segment->p_filesz - offset);
		if (pread(image->fd, to, part, (off_t)(segment->p_offset + offset)) !=
		    (ssize_t)part)
			return false;
	}
	return true;
}

struct reader image_reader(const struct image *image)
{
	return (struct reader){ read_memory, image };
}

/* Most of a core is the untouched parts of stacks, which stay holes. */
static bool copy_data(int from, int to)
{
	off_t at = 0;

	while ((at = lseek(from, at, SEEK_DATA)) >= 0) {
		off_t end = lseek(from, at, SEEK_HOLE);

		if (end < 0 || lseek(to, at, SEEK_SET) < 0)
			return false;
		while (at < end)
			if (sendfile(to, from, &at, end - at) <= 0)
				return false;
	}
	return errno == ENXIO;
}

static bool write_at(int fd, const void *data, size_t size, uint64_t offset)
{
	for (ssize_t part; size; size -= part, offset += part, data = (const char *)data + part)
		if ((part = pwrite(fd, data, size, (off_t)offset)) <= 0)
			return false;
	return true;
}

static void check_destination(const struct image *image, const char *path, const char *title)
{
	struct stat old, own;

	if (stat(path, &old) || fstat(image->fd, &own))
		return;
	if (old.st_dev == own.st_dev && old.st_ino == own.st_ino)
		die("%s is the core itself: give another name", title);
	if (!S_ISREG(old.st_mode))
		die("%s is not a regular file", title);
}

void image_write(const struct image *image, const GByteArray *notes, const char *path)
{
	const Elf64_Phdr header = { .p_type = PT_NOTE,
				    .p_offset = ALIGN_UP(image->size, PAGE_BYTES),
				    .p_filesz = notes->len,
				    .p_align = NOTE_ALIGNMENT };
	g_autofree char *title = printable(path);
	g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);

	check_destination(image, path, title);
	signal(SIGXFSZ, SIG_IGN);
	int fd = mkostemp(draft, O_CLOEXEC); /* for its owner alone, as a core is */

	if (fd >= 0 && copy_data(image->fd, fd) &&
	    write_at(fd, notes->data, notes->len, header.p_offset) &&
	    write_at(fd, &header, sizeof(header), image->note_header_at) && !close(fd) &&
	    !rename(draft, path))
		return;
	int cause = errno;

	if (fd >= 0)
		unlink(draft);
	die("cannot write %s: %s", title, g_strerror(cause));
}
