/* image.h - a core file as the kernel or gdb wrote it: its memory and its notes. */
#pragma once

#include <elf.h>
#include <sys/procfs.h>

#include "common/output.h"
#include "process/reader.h"

/* A kernel thread's notes. */
struct image_thread {
	struct elf_prstatus status;
	GByteArray *other_notes; /* whole, as in the file */
};

struct image {
	const char *title; /* its path, safe to print */
	int fd;
	uint64_t size;
	GArray *segments;	 /* of Elf64_Phdr, those with memory, by address */
	uint64_t note_header_at; /* the file offset of the program header of its notes */
	GArray *threads;	 /* of struct image_thread; the one that took the signal is first */
	GByteArray *process_notes;
	siginfo_t signal; /* zero if there is none */
	uint64_t runtime_start, runtime_end;
};

/* Dies unless it is a whole core of an x86-64 process. */
struct image *image_open(const char *path);
struct reader image_reader(const struct image *image);
void notes_append(GByteArray *notes, const char *owner, uint32_t type, const void *data,
		  size_t size);
/* Writes a copy that has these notes in place of its own. Dies, and leaves no file, if it cannot.
 */
void image_write(const struct image *image, const GByteArray *notes, const char *path);
