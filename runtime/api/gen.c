/* gen.c - generators. They switch stacks within one thread, and need no scheduler. */
#include <sys/mman.h>

#include "api/host/exceptions.h"
#include "api/program.h"

#define GUARD_BYTES (64 * KIB)

enum gen_state { GEN_NEW, GEN_SUSPENDED, GEN_RUNNING, GEN_CLEANING_UP, GEN_DONE };

/* It lies at the top of its own stack. */
struct weft_gen {
	void *own_stack, *caller_stack;
	void **value;
	enum gen_state state;
	exceptions_locator *locate_exceptions;
	struct exceptions *live_exceptions; /* the record of the thread that runs it */
	struct exceptions idle_exceptions;  /* of the side that is not running */
	weft_gen_function *function;
	void *argument;
	char *mapping;
	size_t mapping_size;
	struct checked_stack checked;
};

static inline void swap_exceptions(weft_gen *gen)
{
	struct exceptions live = *gen->live_exceptions;

	*gen->live_exceptions = gen->idle_exceptions;
	gen->idle_exceptions = live;
}

static inline int enter(weft_gen *gen, enum gen_state state, int value)
{
	gen->state = state;
	if (gen->locate_exceptions) {
		gen->live_exceptions = gen->locate_exceptions();
		swap_exceptions(gen);
	}
	if (is_sanitized())
		return checked_stack_enter(&gen->checked, &gen->caller_stack, gen->own_stack,
					   value);
	return arch_hand_over(&gen->caller_stack, gen->own_stack, value);
}

static inline int leave(weft_gen *gen, enum gen_state state)
{
	int value = state == GEN_DONE ? -EPIPE : 0;

	gen->state = state;
	if (gen->locate_exceptions)
		swap_exceptions(gen);
	if (is_sanitized())
		return checked_stack_leave(&gen->checked, &gen->own_stack, gen->caller_stack, value,
					   state == GEN_DONE);
	return arch_hand_over(&gen->own_stack, gen->caller_stack, value);
}

static void run(void *argument)
{
	weft_gen *gen = argument;

	if (is_sanitized())
		checked_stack_begin(&gen->checked);
	gen->function(gen, gen->argument);
	leave(gen, GEN_DONE);
}

/* Through libc, where the sanitizers see it. */
static char *map_stack(size_t size)
{
	char *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (mapping == MAP_FAILED)
		return NULL;
	sys(SYS_madvise, mapping, size, MADV_NOHUGEPAGE);
	if (!sys(SYS_mprotect, mapping, GUARD_BYTES, PROT_NONE))
		return mapping;
	munmap(mapping, size);
	return NULL;
}

int weft_gen_new(weft_gen **handle, weft_gen_function *function, void *argument, size_t stack_size)
{
	if (!handle)
		return -EINVAL;
	*handle = NULL;
	if (!function || stack_size > MAX_STACK_BYTES)
		return -EINVAL;
	size_t usable = checked_stack_size(stack_size ?: DEFAULT_STACK_BYTES) + sizeof(weft_gen);
	size_t size = GUARD_BYTES + ALIGN_UP(usable, PAGE_BYTES);
	int saved = errno;
	exceptions_locator *locator = exceptions_find_locator();
	char *mapping = map_stack(size);

	errno = saved;
	if (!mapping)
		return -ENOMEM;
	weft_gen *gen = *handle = (weft_gen *)(mapping + size) - 1;

	*gen = (weft_gen){ .own_stack = arch_prepare_stack(gen, run, gen),
			   .locate_exceptions = locator,
			   .function = function,
			   .argument = argument,
			   .mapping = mapping,
			   .mapping_size = size };
	checked_stack_open(&gen->checked, mapping + GUARD_BYTES, size - GUARD_BYTES);
	return 0;
}

int weft_gen_next(weft_gen *gen, void **value)
{
	if (unlikely(!gen))
		return -EINVAL;
	if (unlikely(gen->state > GEN_SUSPENDED))
		return gen->state == GEN_DONE ? -EPIPE : -EBUSY;
	gen->value = value;
	return enter(gen, GEN_RUNNING, 0);
}

int weft_gen_yield(weft_gen *gen, void *value)
{
	/* A function that yields on after -ECANCELED might never end. */
	if (unlikely(!gen || gen->state != GEN_RUNNING))
		return gen && gen->state == GEN_CLEANING_UP ? leave(gen, GEN_DONE) : -EINVAL;
	if (gen->value)
		*gen->value = value;
	return leave(gen, GEN_SUSPENDED);
}

void weft_gen_free(weft_gen *gen)
{
	if (!gen)
		return;
	WEFT_CHECK(gen->state != GEN_RUNNING && gen->state != GEN_CLEANING_UP,
		   "weft_gen_free: the generator is running");
	if (gen->state == GEN_SUSPENDED)
		enter(gen, GEN_CLEANING_UP, -ECANCELED);
	checked_stack_close(&gen->checked);

	int saved = errno;

	munmap(gen->mapping, gen->mapping_size);
	errno = saved;
}
