#include "arch/prctl.h"

#include <asm/prctl.h>

#include "arch/user.h"
#include "arch/vectors.h"

/* Newer than the oldest supported kernel headers. */
enum { SHADOW_STACK_ENABLE = 0x5001, SHADOW_STACK_STATUS = 0x5005, GET_UNTAG_MASK = 0x4001 };

bool arch_prctl_is_known(const struct context *caller)
{
	switch ((int)caller->args[0]) {
	case ARCH_SET_GS ... ARCH_GET_GS:
	case ARCH_GET_CPUID:
	case ARCH_GET_XCOMP_SUPP ... ARCH_REQ_XCOMP_GUEST_PERM:
	case GET_UNTAG_MASK:
	case SHADOW_STACK_ENABLE:
	case SHADOW_STACK_STATUS:
		return true;
	default:
		return false;
	}
}

bool arch_prctl_answer(const struct context *caller, long *result)
{
	const uintptr_t no_base = 0;

	switch ((int)caller->args[0]) {
	case ARCH_SET_GS:
		*result = -EPERM;
		return true;
	case ARCH_GET_GS:
		*result = USER_WRITE(caller->args[1], &no_base);
		return true;
	case SHADOW_STACK_ENABLE: /* the runtime changes stacks */
		*result = -EOPNOTSUPP;
		return true;
	default:
		return false;
	}
}

void arch_prctl_note(struct context *caller)
{
	if ((int)caller->args[0] == ARCH_SET_FS)
		caller->tls = caller->args[1];
	if ((int)caller->args[0] == ARCH_REQ_XCOMP_PERM)
		vectors_add_tiles();
}
