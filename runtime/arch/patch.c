#include "arch/patch.h"

#include <gnu/libc-version.h>

#include "arch/code.h"
#include "arch/context.h"
#include "arch/object.h"
#include "arch/plan.h"

enum {
	MOST_SITES = 2048,
	BUCKETS = 2 * MOST_SITES,
	/* A patched site may still trap now and then: a signal can resume a thread past a detour.
	 */
	STRAY_TRAPS = 100,
};

struct site {
	uintptr_t address;
	uintptr_t jump;		      /* the long jump, on the island or at the detour's start */
	_Atomic uintptr_t trampoline; /* 0 if the site is not patched */
	struct detour detour;
	uint8_t offsets[MOST_MOVED + 1];
	bool tried;
	long number;
	uint64_t traps;
};

/* Under private names: the program may replace the public ones, or give them PLT addresses. */
extern const char libc_clone[] __asm__("__clone");
extern const char libc_syscall[] __asm__("syscall");

struct lock patch_lock;
static struct site sites[MOST_SITES];
static _Atomic unsigned site_count;
static uint16_t buckets[BUCKETS]; /* index + 1 */
static _Atomic uint64_t trap_count;
static struct object libc;

static uint16_t *bucket_for(uintptr_t address)
{
	size_t i = address * 0x9e3779b97f4a7c15UL >> 40;

	while (buckets[i % BUCKETS] && sites[buckets[i % BUCKETS] - 1].address != address)
		i++;
	return &buckets[i % BUCKETS];
}

static struct site *site_for(uintptr_t address)
{
	uint16_t *bucket = bucket_for(address);
	unsigned count = LOAD(&site_count, relaxed);

	if (!*bucket && count < MOST_SITES) {
		sites[count].address = address;
		*bucket = count + 1;
		STORE(&site_count, count + 1, release);
	}
	return *bucket ? &sites[*bucket - 1] : NULL;
}

/* A thread may yet resume after a detour's jump, so the code there is live too. */
static bool is_diverted(uintptr_t address)
{
	for (struct site *s = sites, *end = s + LOAD(&site_count, relaxed); s < end; s++)
		if (s->address == address || (s->detour.count && s->detour.start == address))
			return true;
	return false;
}

static bool is_in_libc(uintptr_t address)
{
	return address >= libc.code_start && address < libc.code_end;
}

static bool find_island(const struct object *object, uintptr_t site, struct span *island)
{
	struct span function;

	for (uintptr_t at = MAX(site - ISLAND_REACH, object->code_start); at <= site + ISLAND_REACH;
	     at = function.end) {
		if (!object_function(object, at, &function.start, &function.end))
			function.end = at + 1;
		else if (plan_island(function, site, is_diverted, island) &&
			 code_can_replace(island->start))
			return true;
	}
	return false;
}

/* Writes the trampoline, then the long jump of `length` bytes that leads to it. */
static bool install(struct site *site, uintptr_t jump, size_t length)
{
	bool narrow = is_in_libc(site->address) && !libc.needs_avx;
	uintptr_t stub = (uintptr_t)(narrow ? arch_entry_narrow : arch_entry_wide);
	uintptr_t room = code_room_near(site->address);
	struct trampoline trampoline;

	if (!room || !plan_trampoline(&site->detour, site->address, stub, room, &trampoline) ||
	    code_add_trampoline(room, trampoline.code, trampoline.length))
		return false;
	site->jump = jump;
	memcpy(site->offsets, trampoline.offsets, sizeof(site->offsets));
	/* Release hands the record to patch_original_address(), before any thread can be there. */
	STORE(&site->trampoline, room, release);
	return !code_write_jump(jump, length, room);
}

static bool try_patch(struct site *site)
{
	/* These return on another stack, so passing them through needs the real instruction. */
	bool keep_syscall = site->number == SYS_clone || site->number == SYS_clone3 ||
			    site->number == SYS_vfork;
	struct span function, island;
	struct object object;

	/* Unwinders and debuggers know a signal frame by the bytes of that site. */
	if (site->number == SYS_rt_sigreturn || !object_find(site->address, &object) ||
	    !object_function(&object, site->address, &function.start, &function.end) ||
	    !plan_is_site(function, site->address))
		return false;
	site->detour = (struct detour){ 0 };
	if (!keep_syscall && code_can_replace(site->address) &&
	    find_island(&object, site->address, &island))
		return install(site, island.start, island.end - island.start) &&
		       !code_write_jump(site->address, SYSCALL_LENGTH, island.start);
	return plan_detour(function, site->address, &site->detour) &&
	       install(site, site->detour.start, site->detour.lengths[0]);
}

static bool patch_locked(uintptr_t address, long number)
{
	struct site *site = site_for(address);

	if (!site)
		return false;
	uintptr_t trampoline = LOAD(&site->trampoline, relaxed);

	/* The patch is gone if its library was unloaded, and something else is here now. */
	if (trampoline && !code_jumps_to(site->jump, trampoline))
		site->tried = false;
	site->number = number;
	site->traps++;
	if (!site->tried) {
		site->tried = true;
		if (!try_patch(site))
			STORE(&site->trampoline, 0, relaxed);
	}
	return LOAD(&site->trampoline, relaxed);
}

void patch_trapped_site(uintptr_t site, long number)
{
	FETCH(add, &trap_count, 1, relaxed);
	if (lock_try(&patch_lock)) {
		patch_locked(site, number);
		unlock(&patch_lock);
	}
}

/* Patches the first `mov $number, %eax; syscall` in a range; the decoder confirms the match. */
static bool patch_first(uintptr_t start, uintptr_t end, uint32_t number)
{
	uint64_t wanted = 0xb8 | (uint64_t)number << 8 | 0x050fUL << 40, found;

	for (uintptr_t at = start; at + sizeof(found) <= end; at++) {
		memcpy(&found, (const void *)at, sizeof(found));
		if (found << 8 == wanted << 8 && patch_locked(at + JUMP_LENGTH, number))
			return true;
	}
	return false;
}

const char *patch_thread_creation(void)
{
	uintptr_t clone = (uintptr_t)libc_clone;

	if (!object_find((uintptr_t)gnu_get_libc_version, &libc))
		return "libc's code was not found";
	if (!is_in_libc(clone))
		clone = libc.code_start;
	if (!patch_first(clone, libc.code_end, SYS_clone))
		return "libc's code cannot be patched (is MemoryDenyWriteExecute set?)";
	/* clone3 has no symbol, but follows clone closely. Some builds of glibc leave it out. */
	if (!patch_first(clone, libc.code_end, SYS_clone3))
		patch_first(libc.code_start, clone, SYS_clone3);
	return NULL;
}

uintptr_t patch_original_address(uintptr_t address)
{
	for (struct site *s = sites, *end = s + LOAD(&site_count, acquire); s < end; s++) {
		uintptr_t trampoline = LOAD(&s->trampoline, acquire), original = s->detour.start;

		if (!trampoline)
			continue;
		if (!s->detour.count && address == s->jump && code_jumps_to(address, trampoline))
			return s->address;
		if (address - trampoline >= TRAMPOLINE_BYTES)
			continue;
		for (unsigned i = 0; i < s->detour.count; original += s->detour.lengths[i++])
			if (address == trampoline + s->offsets[i])
				return original;
		return s->address;
	}
	return address;
}

bool patch_is_libc_wrapper(uintptr_t address)
{
	struct span function;

	return is_in_libc(address) &&
	       object_function(&libc, address, &function.start, &function.end) &&
	       function.start != (uintptr_t)libc_syscall;
}

unsigned patch_report(void (*each)(const struct site_report *, void *), void *data)
{
	unsigned patched = 0;

	lock(&patch_lock);
	for (struct site *s = sites, *end = s + LOAD(&site_count, relaxed); s < end; s++) {
		bool is_patched = LOAD(&s->trampoline, relaxed);

		patched += is_patched;
		if (!is_patched || s->traps > STRAY_TRAPS)
			each(&(struct site_report){ s->address, s->number, s->traps }, data);
	}
	unlock(&patch_lock);
	return patched;
}

uint64_t patch_trap_count(void)
{
	return LOAD(&trap_count, relaxed);
}
