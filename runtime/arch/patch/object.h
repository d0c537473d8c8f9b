/* object.h - finds functions in loaded ELF objects, without the loader's lock or malloc. */
#pragma once

#include "base/base.h"

struct object {
	uintptr_t code_start, code_end; /* the executable segment */
	const char *unwind_header;
	const int32_t (*functions)[2]; /* sorted starts, relative to unwind_header */
	uint32_t function_count;       /* 0 without an unwind table */
	bool needs_avx;		       /* built for x86-64-v3 or later */
};

/* Describes the object whose code holds `address`. False if none does.
 * The caller must be running that object's code or otherwise keep it loaded. */
bool object_find(uintptr_t address, struct object *object);
/* Call once, at start. From then on, finding an address in libc makes no syscall. */
bool object_find_libc(struct object *object);
/* The function that holds `address`, up to where the next one starts. */
bool object_function(const struct object *object, uintptr_t address, uintptr_t *start,
		     uintptr_t *end);
/* A function of the vDSO, or NULL. */
void *object_vdso_function(const char *name);
