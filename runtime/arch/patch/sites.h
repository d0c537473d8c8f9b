/* sites.h - the records of syscall sites, in order of address. All of it needs patch_lock, but for
 * site_indexed(). A record that is dropped keeps its slot, for the next site near there. */
#pragma once

#include "arch/patch/plan.h"

enum { SITE_WAYS = 8 };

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
	struct site *next_unused;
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
/* Makes it known by its slot, and by its island or, with a detour, its own address. False if there
 * is no room. */
bool site_index(struct site *site);
/* For `way` from 0 on, the records that may be known by the key, and then NULL. They never move. */
struct site *site_indexed(uintptr_t key, unsigned way);
