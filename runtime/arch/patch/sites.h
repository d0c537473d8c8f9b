/* sites.h - the records of syscall sites, in order of address. All of it needs patch_lock, but for
 * sites_all(). A record that is dropped keeps its slot, for the next site near there. */
#pragma once

#include "arch/patch/plan.h"

struct site {
	uintptr_t address; /* 0 if the record is unused */
	uintptr_t slot;	   /* for its trampoline */
	uintptr_t jump;	   /* the long jump, on the island or at the detour's start */
	/* The slot holds this site's trampoline. A thread may be in it even after a withdrawal. */
	_Atomic bool has_trampoline;
	_Atomic bool patched;
	bool tried; /* since the code last changed */
	struct detour detour;
	uint8_t offsets[MOST_MOVED + 1];
	uint8_t replaced[LONGEST_INSTRUCTION];
	long number;
	uint64_t traps;
};

/* For preload/description.c. */
extern struct site site_records[];
extern _Atomic size_t site_record_count;

/* The site's record, new if need be. NULL if every record belongs to a patch. */
struct site *site_for(uintptr_t address);
/* The first site at or above the address, or NULL. */
struct site *site_from(uintptr_t address);
void site_drop(struct site *site);
/* Every record that was ever used, in no order. They never move. */
struct site *sites_all(size_t *count);
