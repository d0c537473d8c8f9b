/* embedded.c - Zydis's decoder as a static library, which distributions do not ship.
 *
 * The loader would map and relocate the shared one in every process, and dlopen needs malloc, the
 * loader's lock and a file that a chroot hides. So embed_library.py lays it out as read-only data,
 * which costs nothing until it is used. One caller at a time. */
#include <Zydis/Decoder.h>
#include <sys/mman.h>

#include "base/sys.h"

/* Each field is a distance from itself, so the table needs no relocation of its own. */
struct embedded_pointer {
	int32_t place, target;
};

#pragma GCC visibility push(hidden)
extern const char embedded_code[], embedded_code_end[], embedded_data[], embedded_data_end[];
extern const struct embedded_pointer embedded_pointers[], embedded_pointers_end[];
extern typeof(ZydisDecoderInit) embedded_ZydisDecoderInit;
extern typeof(ZydisDecoderDecodeInstruction) embedded_ZydisDecoderDecodeInstruction;
#pragma GCC visibility pop

static bool protect(const char *start, const char *end, int rights)
{
	uintptr_t first = ALIGN_DOWN((uintptr_t)start, PAGE_BYTES);

	return !sys(SYS_mprotect, first, (uintptr_t)end - first, rights);
}

static uintptr_t follow(const int32_t *distance)
{
	return (uintptr_t)distance + *distance;
}

static bool make_callable(void)
{
	static bool is_ready;

	if (is_ready || !protect(embedded_data, embedded_data_end, PROT_READ | PROT_WRITE))
		return is_ready;
	for (const struct embedded_pointer *p = embedded_pointers; p < embedded_pointers_end; p++) {
		uintptr_t target = follow(&p->target);

		memcpy((void *)follow(&p->place), &target, sizeof(target)); /* some are packed */
	}
	protect(embedded_data, embedded_data_end, PROT_READ); /* decoding keeps no state */
	return is_ready = protect(embedded_code, embedded_code_end, PROT_READ | PROT_EXEC);
}

/* Fails if the kernel refuses to run the copy. */
ZyanStatus ZydisDecoderInit(ZydisDecoder *decoder, ZydisMachineMode machine_mode,
			    ZydisStackWidth stack_width)
{
	return make_callable() ? embedded_ZydisDecoderInit(decoder, machine_mode, stack_width) :
				 ZYAN_STATUS_FAILED;
}

ZyanStatus ZydisDecoderDecodeInstruction(const ZydisDecoder *decoder, ZydisDecoderContext *context,
					 const void *buffer, ZyanUSize length,
					 ZydisDecodedInstruction *instruction)
{
	return embedded_ZydisDecoderDecodeInstruction(decoder, context, buffer, length,
						      instruction);
}
