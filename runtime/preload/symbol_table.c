#include "preload/symbol_table.h"

#include <sys/mman.h>

#include "base/sys.h"
#include "base/text.h"

struct gnu_hash {
	uint32_t bucket_count, first_symbol, filter_words, shift;
	uint64_t filter[];
};

const struct link_map *loaded_object_at(uintptr_t address)
{
	const struct link_map *found = NULL;

	for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
		if (map->l_addr <= address && (!found || map->l_addr > found->l_addr))
			found = map;
	return found;
}

struct symbol_table symbol_table_of(const struct link_map *object)
{
	struct symbol_table table = { .base = object ? object->l_addr : 0 };

	for (const Elf64_Dyn *entry = object ? object->l_ld : NULL;
	     entry && entry->d_tag != DT_NULL; entry++) {
		/* The loader relocates these only if it can write them. */
		uintptr_t value = entry->d_un.d_ptr;
		void *address = (void *)(value < table.base ? value + table.base : value);

		if (entry->d_tag == DT_SYMTAB)
			table.symbols = address;
		else if (entry->d_tag == DT_STRTAB)
			table.names = address;
		else if (entry->d_tag == DT_VERSYM)
			table.versions = address;
		else if (entry->d_tag == DT_GNU_HASH)
			table.hash = address;
		else if (entry->d_tag == DT_RELA)
			table.relocations = address;
		else if (entry->d_tag == DT_RELASZ)
			table.relocation_count = value / sizeof(Elf64_Rela);
		else if (entry->d_tag == DT_RELACOUNT)
			table.relative_count = value;
	}
	return table;
}

Elf64_Sym *symbol_table_find(const struct symbol_table *table, const char *name,
			     const Elf64_Sym *after)
{
	const struct gnu_hash *index = table->hash;

	if (!index)
		return NULL;
	const uint32_t *buckets = (const uint32_t *)&index->filter[index->filter_words];
	const uint32_t *chains = buckets + index->bucket_count;
	uint32_t hash = 5381;

	for (const char *c = name; *c; c++)
		hash = hash * 33 + (uint8_t)*c;
	for (uint32_t i = buckets[hash % index->bucket_count]; i; i++) {
		const char *rest = text_after(table->names + table->symbols[i].st_name, name);

		if ((!after || &table->symbols[i] > after) && rest && !*rest)
			return &table->symbols[i];
		if (chains[i - index->first_symbol] & 1) /* the last of its bucket */
			break;
	}
	return NULL;
}

bool symbol_table_unlock(const struct symbol_table *table, bool writable)
{
	if (!table->hash)
		return false;
	const Elf64_Ehdr *file = (const Elf64_Ehdr *)table->base;
	const Elf64_Phdr *segments = (const Elf64_Phdr *)(table->base + file->e_phoff);

	for (const Elf64_Phdr *s = segments; s < segments + file->e_phnum; s++) {
		uintptr_t start = table->base + s->p_vaddr, page = ALIGN_DOWN(start, PAGE_BYTES);

		if (s->p_type == PT_LOAD && (uintptr_t)table->symbols - start < s->p_memsz)
			return !sys(SYS_mprotect, page, start + s->p_memsz - page,
				    PROT_READ | (s->p_flags & PF_X ? PROT_EXEC : 0) |
					    (writable || s->p_flags & PF_W ? PROT_WRITE : 0));
	}
	return false;
}
