/* symbol_table.h - the dynamic symbols of a loaded object, as the loader reads them. */
#pragma once

#include <link.h>

#include "base/base.h"

struct symbol_table {
	uintptr_t base;
	Elf64_Sym *symbols;
	const char *names;
	const uint16_t *versions;
	const struct gnu_hash *hash;
	const Elf64_Rela *relocations;		 /* of data */
	size_t relocation_count, relative_count; /* those come first, and name no symbol */
};

/* NULL if there is none at or below the address. */
const struct link_map *loaded_object_at(uintptr_t address);
/* Empty for NULL. */
struct symbol_table symbol_table_of(const struct link_map *object);
/* The definition of this name that follows `after`, or the first if that is NULL. Or NULL. */
Elf64_Sym *symbol_table_find(const struct symbol_table *table, const char *name,
			     const Elf64_Sym *after);
/* For a shared object. False if its table cannot be changed. */
bool symbol_table_unlock(const struct symbol_table *table, bool writable);
