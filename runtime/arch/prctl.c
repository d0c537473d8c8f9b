#include "arch/prctl.h"

#include <asm/prctl.h>

#include "arch/bases.h"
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

/* The kernel judges the address. */
static long set_gs_base(struct context *caller)
{
	struct cpu *cpu = cpu_self();
	long result = sys_with(SYS_arch_prctl, caller->args);

	cpu_install_visibly(cpu);
	if (!result)
		bases_set_own_gs(caller, caller->args[1]);
	return result;
}

bool arch_prctl_answer(struct context *caller, long *result)
{
	switch ((int)caller->args[0]) {
	case ARCH_SET_GS:
		*result = set_gs_base(caller);
		return true;
	case ARCH_GET_GS:
		*result = USER_WRITE(caller->args[1], &(uintptr_t){ bases_own_gs(caller) });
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
