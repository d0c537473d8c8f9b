#include "arch/rseq.h"

#include <linux/rseq.h>

#include "base/sys.h"

enum { ORIGINAL_BYTES = 32, SIGNATURE = 0x53053053 };

static ptrdiff_t libc_offset;
static unsigned libc_size;

void rseq_describe_libc(ptrdiff_t offset, unsigned size)
{
	libc_offset = offset;
	libc_size = size;
}

struct rseq_registration rseq_of_libc(uintptr_t tls)
{
	return (struct rseq_registration){ libc_size ? tls + libc_offset : 0,
					   MAX(libc_size, ORIGINAL_BYTES), SIGNATURE };
}

bool rseq_is_taken(void)
{
	static struct rseq other;
	long result = sys(SYS_rseq, &other, ORIGINAL_BYTES, 0, SIGNATURE);

	if (!result)
		sys(SYS_rseq, &other, ORIGINAL_BYTES, RSEQ_FLAG_UNREGISTER, SIGNATURE);
	return result == -EINVAL;
}

OUT_OF_LINE void rseq_attach(const struct rseq_registration *own)
{
	sys(SYS_rseq, own->area, own->size, 0, own->signature);
}

void rseq_attach_afresh(const struct rseq_registration *own)
{
	static const struct rseq blank = { .cpu_id = RSEQ_CPU_ID_UNINITIALIZED };

	memcpy((void *)own->area, &blank, ORIGINAL_BYTES); /* a fault is as fatal in the kernel */
	rseq_attach(own);
}

OUT_OF_LINE long rseq_detach(const struct rseq_registration *own)
{
	return sys(SYS_rseq, own->area, own->size, RSEQ_FLAG_UNREGISTER, own->signature);
}
