#include "arch/rseq.h"

#include <dlfcn.h>
#include <linux/rseq.h>
#include <sys/mman.h>

#include "arch/patch/code.h"
#include "base/sys.h"

enum { ORIGINAL_BYTES = 32, SIGNATURE = 0x53053053 };

/* From glibc 2.35 on. The loader would insist on their version, weak as they are. */
__asm__(".symver __rseq_offset, __rseq_offset@; .symver __rseq_size, __rseq_size@");
extern const ptrdiff_t libc_rseq_offset __asm__("__rseq_offset") __attribute__((weak));
extern unsigned libc_rseq_size __asm__("__rseq_size") __attribute__((weak));

static struct rseq placeholder;
static bool retired;

static void clear_constant(unsigned *word)
{
	uintptr_t page = ALIGN_DOWN((uintptr_t)word, PAGE_BYTES);

	if (!word || !*word)
		return;
	if (memory_is_partly_writable((struct span){ page, page + 1 })) {
		*word = 0;
	} else if (!sys(SYS_mprotect, page, PAGE_BYTES, PROT_READ | PROT_WRITE)) {
		*word = 0;
		sys(SYS_mprotect, page, PAGE_BYTES, PROT_READ);
	}
}

void rseq_retire(void)
{
	if (!&libc_rseq_size || !libc_rseq_size)
		return;
	struct rseq *area = (void *)((char *)__builtin_thread_pointer() + libc_rseq_offset);

	sys(SYS_rseq, area, MAX(libc_rseq_size, ORIGINAL_BYTES), RSEQ_FLAG_UNREGISTER, SIGNATURE);
	/* glibc registers a new thread only if its creator's area names a CPU. */
	area->cpu_id = RSEQ_CPU_ID_REGISTRATION_FAILED;
	/* The executable may have a copy, while a library with RTLD_DEEPBIND finds the loader's. */
	clear_constant(&libc_rseq_size);
	clear_constant(dlsym(RTLD_NEXT, "__rseq_size"));
	retired = true;
	rseq_hold_place();
}

void rseq_hold_place(void)
{
	if (retired)
		sys(SYS_rseq, &placeholder, ORIGINAL_BYTES, 0, SIGNATURE);
}

bool rseq_is_retired(void)
{
	return retired;
}

bool rseq_is_programs(void)
{
	if (retired)
		return false;
	long result = sys(SYS_rseq, &placeholder, ORIGINAL_BYTES, 0, SIGNATURE);

	if (!result)
		sys(SYS_rseq, &placeholder, ORIGINAL_BYTES, RSEQ_FLAG_UNREGISTER, SIGNATURE);
	return result == -EINVAL;
}

OUT_OF_LINE void rseq_attach(const struct rseq_registration *own)
{
	sys(SYS_rseq, own->area, own->size, 0, own->signature);
}

OUT_OF_LINE void rseq_detach(const struct rseq_registration *own)
{
	sys(SYS_rseq, own->area, own->size, RSEQ_FLAG_UNREGISTER, own->signature);
}
