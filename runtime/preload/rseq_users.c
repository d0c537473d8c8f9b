#include "preload/rseq_users.h"

#include <gnu/libc-version.h>
#include <unistd.h>

#include "base/text.h"
#include "preload/symbol_table.h"
#include "syscall/call/private_call.h"
#include "syscall/thread/libc_rseq.h"

static const char name[] = "__rseq_offset";
static const ptrdiff_t *offset;
/* NULL once the objects up to it have been searched. */
static const struct link_map *last_at_start;
static PER_ACTIVATION _Atomic bool all_are_live;

/* The loader calls this, as part of the program. */
static const void *resolve_offset(void)
{
	STORE(&libc_rseq_is_wanted, true, seq_cst);
	if (arch_active && !LOAD(&all_are_live, acquire) &&
	    !private_call(libc_rseq_settle_all, 0, 0, 0))
		STORE(&all_are_live, true, release);
	return offset;
}

/* Other code may have looked the symbol up already: an auditor, whose namespace raises this
 * version, or any constructor if the runtime's has not come before libc's, which sets `environ`. */
static bool comes_too_late(void)
{
	return _r_debug.r_version > 1 || __environ;
}

void rseq_users_watch(void)
{
	const struct symbol_table loader = symbol_table_of(loaded_object_at(_r_debug.r_ldbase));
	Elf64_Sym *symbol = symbol_table_find(&loader, name, NULL);
	const Elf64_Sym *size = symbol_table_find(&loader, "__rseq_size", NULL);

	if (!symbol || !size) /* before glibc 2.35 */
		return;
	offset = (const void *)(loader.base + symbol->st_value);
	rseq_describe_libc(*offset, *(const unsigned *)(loader.base + size->st_value));
	if (comes_too_late() || !symbol_table_unlock(&loader, true)) {
		STORE(&libc_rseq_is_wanted, true, relaxed);
		return;
	}
	symbol->st_value = (uintptr_t)resolve_offset - loader.base;
	symbol->st_info = ELF64_ST_INFO(ELF64_ST_BIND(symbol->st_info), STT_GNU_IFUNC);
	symbol_table_unlock(&loader, false);
	for (last_at_start = _r_debug.r_map; last_at_start->l_next;)
		last_at_start = last_at_start->l_next;
}

static bool refers_to_offset(const struct link_map *object)
{
	const struct symbol_table table = symbol_table_of(object);

	for (size_t i = table.relative_count; i < table.relocation_count; i++) {
		const Elf64_Sym *symbol = &table.symbols[ELF64_R_SYM(table.relocations[i].r_info)];
		const char *rest = text_after(table.names + symbol->st_name, name);

		if (rest && !*rest)
			return true;
	}
	return false;
}

void rseq_users_find(void)
{
	/* libc itself copes with an area that rests. */
	const struct link_map *libc = loaded_object_at((uintptr_t)gnu_get_libc_version);
	const struct link_map *loader = loaded_object_at(_r_debug.r_ldbase);

	for (const struct link_map *map = _r_debug.r_map; map && last_at_start; map = map->l_next) {
		if (map != libc && map != loader && refers_to_offset(map))
			STORE(&libc_rseq_is_wanted, true, relaxed);
		if (map == last_at_start)
			last_at_start = NULL;
	}
	STORE(&all_are_live, LOAD(&libc_rseq_is_wanted, relaxed), relaxed);
}
