#include "arch/code.h"

#include <linux/membarrier.h>
#include <sys/mman.h>

#include "arch/plan.h"
#include "arch/user.h"
#include "base/sys.h"

enum { MOST_AREAS = 64, AREA_BYTES = 1 << 16, SHORT_JUMP = 0xeb, LONG_JUMP = 0xe9, NOP = 0x90 };
#define NEAR (1024 * MIB)

static struct span areas[MOST_AREAS]; /* what is left of each */
static size_t area_count;

long code_prepare_for_threads(void)
{
	return sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE);
}

/* Makes every CPU drop the instructions that it has fetched. */
static void synchronize_cpus(void)
{
	sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
}

static long set_writable(uintptr_t at, size_t length, bool writable)
{
	uintptr_t first = ALIGN_DOWN(at, PAGE_BYTES);

	return sys(SYS_mprotect, first, at + length - first,
		   PROT_READ | PROT_EXEC | (writable ? PROT_WRITE : 0));
}

static bool is_near(uintptr_t a, uintptr_t b)
{
	return (a > b ? a - b : b - a) < NEAR;
}

/* Libraries are near where the kernel puts any mapping. For the executable, try below it: the
 * heap grows into the space above. */
static uintptr_t map_area_near(uintptr_t address)
{
	for (uintptr_t gap = 0; gap < NEAR && gap < address; gap = gap ? gap * 2 : AREA_BYTES) {
		long area =
			sys(SYS_mmap, gap ? ALIGN_DOWN(address - gap, PAGE_BYTES) : 0, AREA_BYTES,
			    PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (sys_failed(area))
			break;
		if (is_near(area, address))
			return area;
		sys(SYS_munmap, area, AREA_BYTES);
	}
	return 0;
}

uintptr_t code_room_near(uintptr_t address)
{
	for (size_t i = 0; i < area_count; i++)
		if (areas[i].start < areas[i].end && is_near(areas[i].start, address))
			return areas[i].start;
	uintptr_t area = area_count < MOST_AREAS ? map_area_near(address) : 0;

	if (area)
		areas[area_count++] = (struct span){ area, area + AREA_BYTES };
	return area;
}

long code_add_trampoline(uintptr_t room, const uint8_t *code, size_t length)
{
	long error = set_writable(room, length, true);

	if (error)
		return error;
	memcpy((void *)room, code, length);
	set_writable(room, length, false);
	for (size_t i = 0; i < area_count; i++)
		if (areas[i].start == room && areas[i].start < areas[i].end)
			areas[i].start += TRAMPOLINE_BYTES;
	return 0;
}

static void store_head(uintptr_t at, uint8_t first, uint8_t second)
{
	uint16_t head = first | second << 8;

	synchronize_cpus();
	/* QEMU would split a plain store to an odd address. */
	__asm__ volatile("xchg %0, (%1)" : "+r"(head) : "r"(at) : "memory");
}

long code_write_jump(uintptr_t at, size_t length, uintptr_t target)
{
	uint8_t *code = (uint8_t *)at;
	long error = set_writable(at, length, true);

	if (error)
		return error;
	if (length < JUMP_LENGTH) {
		store_head(at, SHORT_JUMP, target - (at + 2));
	} else {
		uint32_t distance = target - (at + JUMP_LENGTH);

		/* A jump to itself holds other CPUs at the door while the tail changes. */
		store_head(at, SHORT_JUMP, -2);
		synchronize_cpus();
		memcpy(code + 2, (uint8_t *)&distance + 1, 3);
		memset(code + JUMP_LENGTH, NOP, length - JUMP_LENGTH);
		store_head(at, LONG_JUMP, distance);
		/* An emulator can miss a store to code that it is translating, as QEMU 7 does, and
		 * would then keep a CPU at the door for good. */
		store_head(at, LONG_JUMP, distance);
	}
	set_writable(at, length, false);
	return 0;
}

bool code_jumps_to(uintptr_t at, uintptr_t target)
{
	struct __attribute__((packed)) {
		uint8_t opcode;
		int32_t distance;
	} jump;

	return !USER_READ(&jump, at) && jump.opcode == LONG_JUMP &&
	       at + JUMP_LENGTH + jump.distance == target;
}
