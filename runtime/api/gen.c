/* gen.c - generators. They switch stacks within one thread, and need no scheduler. */
#include <sys/mman.h>

#include "api/program.h"
#include "base/memory.h"

#define GUARD_BYTES (64 * KIB)

enum gen_state { GEN_NEW, GEN_SUSPENDED, GEN_RUNNING, GEN_CLEANING_UP, GEN_DONE };

/* It lies at the top of its own stack. */
struct weft_gen {
	void *own_stack, *caller_stack;
	void **value;
	enum gen_state state;
	weft_gen_function *function;
	void *argument;
	char *mapping;
	size_t mapping_size;
};

static int leave_for_good(weft_gen *gen)
{
	gen->state = GEN_DONE;
	return arch_hand_over(&gen->own_stack, gen->caller_stack, -EPIPE);
}

static void run(void *argument)
{
	weft_gen *gen = argument;

	gen->function(gen, gen->argument);
	leave_for_good(gen);
}

int weft_gen_new(weft_gen **handle, weft_gen_function *function, void *argument, size_t stack_size)
{
	if (!handle)
		return -EINVAL;
	*handle = NULL;
	if (!function || stack_size > MAX_STACK_BYTES)
		return -EINVAL;
	size_t usable = (stack_size ? stack_size : DEFAULT_STACK_BYTES) + sizeof(weft_gen);
	size_t size = GUARD_BYTES + ALIGN_UP(usable, PAGE_BYTES);
	char *mapping = pages_map_lasting(size);

	if (!mapping)
		return -ENOMEM;
	if (sys(SYS_mprotect, mapping, GUARD_BYTES, PROT_NONE)) {
		pages_unmap_lasting(mapping, size);
		return -ENOMEM;
	}
	weft_gen *gen = *handle = (weft_gen *)(mapping + size) - 1;

	*gen = (weft_gen){ .own_stack = arch_prepare_stack(gen, run, gen),
			   .function = function,
			   .argument = argument,
			   .mapping = mapping,
			   .mapping_size = size };
	return 0;
}

int weft_gen_next(weft_gen *gen, void **value)
{
	if (unlikely(!gen))
		return -EINVAL;
	if (unlikely(gen->state > GEN_SUSPENDED))
		return gen->state == GEN_DONE ? -EPIPE : -EBUSY;
	gen->state = GEN_RUNNING;
	gen->value = value;
	return arch_hand_over(&gen->caller_stack, gen->own_stack, 0);
}

int weft_gen_yield(weft_gen *gen, void *value)
{
	/* A function that yields on after -ECANCELED might never end. */
	if (unlikely(!gen || gen->state != GEN_RUNNING))
		return gen && gen->state == GEN_CLEANING_UP ? leave_for_good(gen) : -EINVAL;
	if (gen->value)
		*gen->value = value;
	gen->state = GEN_SUSPENDED;
	return arch_hand_over(&gen->own_stack, gen->caller_stack, 0);
}

void weft_gen_free(weft_gen *gen)
{
	if (!gen)
		return;
	WEFT_CHECK(gen->state != GEN_RUNNING && gen->state != GEN_CLEANING_UP,
		   "weft_gen_free: the generator is running");
	if (gen->state == GEN_SUSPENDED) {
		gen->state = GEN_CLEANING_UP;
		arch_hand_over(&gen->caller_stack, gen->own_stack, -ECANCELED);
	}
	pages_unmap_lasting(gen->mapping, gen->mapping_size);
}
