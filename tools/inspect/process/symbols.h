/* symbols.h - tables of names, sorted by address. libdw's own search is linear, and each process
 * would read the same files again. */
#pragma once

#include <elfutils/libdwfl.h>
#include <glib.h>

struct symbol {
	uint64_t start, size;
	const char *name;
	int64_t rank; /* the highest wins among those with one start */
};

struct symbol_table;

struct symbol_table *symbol_table_new(void);
void symbol_table_free(struct symbol_table *table);
/* Copies the name. */
void symbol_table_add(struct symbol_table *table, struct symbol symbol);
/* NULL if no symbol covers the address. */
const struct symbol *symbol_table_find(struct symbol_table *table, uint64_t address);

/* The name of the function or object that covers an address, or NULL. It is kept for good. */
const char *module_symbol(Dwfl_Module *module, uint64_t address, uint64_t *offset);
