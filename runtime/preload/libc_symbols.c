#include "preload/libc_symbols.h"

#include <gnu/libc-version.h>
#include <link.h>
#include <sys/mman.h>

#include "base/sys.h"
#include "base/text.h"

enum { VERSION_IS_HIDDEN = 0x8000 };

struct gnu_hash {
	uint32_t bucket_count, first_symbol, filter_words, shift;
	uint64_t filter[];
};

static struct {
	uintptr_t base;
	Elf64_Sym *symbols;
	const char *names;
	const uint16_t *versions;
	const struct gnu_hash *hash;
} libc;

static bool find_tables(void)
{
	const struct link_map *found = NULL;

	if (libc.hash)
		return true;
	for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
		if (map->l_addr <= (uintptr_t)gnu_get_libc_version &&
		    (!found || map->l_addr > found->l_addr))
			found = map;
	if (!found)
		return false;
	libc.base = found->l_addr;
	for (const Elf64_Dyn *entry = found->l_ld; entry->d_tag != DT_NULL; entry++) {
		/* The loader relocates these only if it can write them. */
		uintptr_t value = entry->d_un.d_ptr;
		void *address = (void *)(value < libc.base ? value + libc.base : value);

		if (entry->d_tag == DT_SYMTAB)
			libc.symbols = address;
		else if (entry->d_tag == DT_STRTAB)
			libc.names = address;
		else if (entry->d_tag == DT_VERSYM)
			libc.versions = address;
		else if (entry->d_tag == DT_GNU_HASH)
			libc.hash = address;
	}
	return libc.hash;
}

/* The symbol of this name that follows the one at `after`, or the first if that is 0. Or 0. */
static uint32_t next_named(const char *name, uint32_t after)
{
	if (!find_tables())
		return 0;
	const uint32_t *buckets = (const uint32_t *)&libc.hash->filter[libc.hash->filter_words];
	const uint32_t *chains = buckets + libc.hash->bucket_count;
	uint32_t hash = 5381;

	for (const char *c = name; *c; c++)
		hash = hash * 33 + (uint8_t)*c;
	for (uint32_t i = buckets[hash % libc.hash->bucket_count]; i; i++) {
		const char *rest = text_after(libc.names + libc.symbols[i].st_name, name);

		if (i > after && rest && !*rest)
			return i;
		if (chains[i - libc.hash->first_symbol] & 1) /* the last of its bucket */
			break;
	}
	return 0;
}

void *libc_symbol(const char *name)
{
	for (uint32_t i = 0; (i = next_named(name, i));)
		if (!libc.versions || !(libc.versions[i] & VERSION_IS_HIDDEN))
			return (void *)(libc.base + libc.symbols[i].st_value);
	return NULL;
}

void libc_symbol_replace(const char *name, const void *old, const void *replacement)
{
	for (uint32_t i = 0; (i = next_named(name, i));)
		if (libc.base + libc.symbols[i].st_value == (uintptr_t)old)
			libc.symbols[i].st_value = (uintptr_t)replacement - libc.base;
}

bool libc_symbols_unlock(bool writable)
{
	if (!find_tables())
		return false;
	const Elf64_Ehdr *file = (const Elf64_Ehdr *)libc.base;
	const Elf64_Phdr *segments = (const Elf64_Phdr *)(libc.base + file->e_phoff);

	for (const Elf64_Phdr *s = segments; s < segments + file->e_phnum; s++) {
		uintptr_t start = libc.base + s->p_vaddr, page = ALIGN_DOWN(start, PAGE_BYTES);

		if (s->p_type == PT_LOAD && (uintptr_t)libc.symbols - start < s->p_memsz)
			return !sys(SYS_mprotect, page, start + s->p_memsz - page,
				    PROT_READ | (s->p_flags & PF_X ? PROT_EXEC : 0) |
					    (writable || s->p_flags & PF_W ? PROT_WRITE : 0));
	}
	return false;
}
