#include "preload/libc_symbols.h"

#include <gnu/libc-version.h>

#include "preload/symbol_table.h"

enum { VERSION_IS_HIDDEN = 0x8000 };

static const struct symbol_table *libc_table(void)
{
	static struct symbol_table table;

	if (!table.hash)
		table = symbol_table_of(loaded_object_at((uintptr_t)gnu_get_libc_version));
	return &table;
}

void *libc_symbol(const char *name)
{
	const struct symbol_table *libc = libc_table();

	for (const Elf64_Sym *s = NULL; (s = symbol_table_find(libc, name, s));)
		if (!libc->versions || !(libc->versions[s - libc->symbols] & VERSION_IS_HIDDEN))
			return (void *)(libc->base + s->st_value);
	return NULL;
}

void libc_symbol_replace(const char *name, const void *old, const void *replacement)
{
	const struct symbol_table *libc = libc_table();

	for (Elf64_Sym *s = NULL; (s = symbol_table_find(libc, name, s));)
		if (libc->base + s->st_value == (uintptr_t)old)
			s->st_value = (uintptr_t)replacement - libc->base;
}

bool libc_symbols_unlock(bool writable)
{
	return symbol_table_unlock(libc_table(), writable);
}
