#include "process/symbols.h"

#include <stdbool.h>

struct symbol_table {
	GArray *symbols;
	GStringChunk *names;
	bool is_sorted;
};

struct symbol_table *symbol_table_new(void)
{
	struct symbol_table *table = g_new0(struct symbol_table, 1);

	table->symbols = g_array_new(false, false, sizeof(struct symbol));
	table->names = g_string_chunk_new(1 << 14);
	return table;
}

void symbol_table_free(struct symbol_table *table)
{
	g_array_unref(table->symbols);
	g_string_chunk_free(table->names);
	g_free(table);
}

void symbol_table_add(struct symbol_table *table, struct symbol symbol)
{
	symbol.name = g_string_chunk_insert(table->names, symbol.name);
	g_array_append_val(table->symbols, symbol);
	table->is_sorted = false;
}

static int compare_symbols(const void *a, const void *b)
{
	const struct symbol *one = a, *other = b;

	if (one->start != other->start)
		return one->start < other->start ? -1 : 1;
	return (one->rank > other->rank) - (one->rank < other->rank);
}

const struct symbol *symbol_table_find(struct symbol_table *table, uint64_t address)
{
	enum { MOST_NESTED = 8 };
	const struct symbol *symbols = (struct symbol *)table->symbols->data;
	unsigned after = 0;

	if (!table->is_sorted)
		g_array_sort(table->symbols, compare_symbols);
	table->is_sorted = true;
	for (unsigned end = table->symbols->len; after < end;) {
		unsigned middle = after + (end - after) / 2;

		if (symbols[middle].start <= address)
			after = middle + 1;
		else
			end = middle;
	}
	for (unsigned back = 1; back <= MIN(after, MOST_NESTED); back++)
		if (address - symbols[after - back].start < symbols[after - back].size)
			return &symbols[after - back];
	return NULL;
}

/* Of several names, the first global one is best, and then the first weak one. */
static struct symbol_table *read_symbols(Dwfl_Module *module, uint64_t base)
{
	struct symbol_table *table = symbol_table_new();
	int count = dwfl_module_getsymtab(module);

	for (int i = 1; i < count; i++) {
		GElf_Word section;
		GElf_Addr start;
		GElf_Sym entry;
		const char *name =
			dwfl_module_getsym_info(module, i, &entry, &start, &section, NULL, NULL);

		if (!name || !*name || !entry.st_size || section == SHN_UNDEF ||
		    section == (GElf_Word)-1 || GELF_ST_TYPE(entry.st_info) == STT_TLS)
			continue;
		int binding = GELF_ST_BIND(entry.st_info);
		int64_t reach = binding == STB_LOCAL ? 0 : binding == STB_WEAK ? 1 : 2;

		symbol_table_add(table, (struct symbol){ start - base, entry.st_size, name,
							 reach * count - i });
	}
	return table;
}

/* A stripped copy of a file has the same build id, so the path counts too. */
static char *identify(Dwfl_Module *module, const char *path, uint64_t size)
{
	const unsigned char *id = NULL;
	GElf_Addr unused;
	int length = dwfl_module_getelf(module, &unused) ?
			     dwfl_module_build_id(module, &id, &unused) :
			     -1;
	g_autofree char *text = length > 0 ? g_base64_encode(id, length) : NULL;

	return length < 0 ? NULL : g_strdup_printf("%s %lu %s", text ?: "", text ? 0 : size, path);
}

const char *module_symbol(Dwfl_Module *module, uint64_t address, uint64_t *offset)
{
	static GHashTable *tables;
	Dwarf_Addr base = 0, end = 0;
	const char *path = dwfl_module_info(module, NULL, &base, &end, NULL, NULL, NULL, NULL);
	g_autofree char *key = path ? identify(module, path, end - base) : NULL;

	if (!key)
		return NULL;
	tables = tables ?: g_hash_table_new(g_str_hash, g_str_equal);
	if (!g_hash_table_contains(tables, key))
		g_hash_table_insert(tables, g_strdup(key), read_symbols(module, base));
	const struct symbol *symbol =
		symbol_table_find(g_hash_table_lookup(tables, key), address - base);

	if (symbol)
		*offset = address - base - symbol->start;
	return symbol ? symbol->name : NULL;
}
