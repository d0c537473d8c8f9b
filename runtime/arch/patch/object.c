#include "arch/patch/object.h"

#include <gnu/libc-version.h>
#include <link.h>
#include <sys/auxv.h>

#include "arch/patch/code.h"
#include "base/text.h"

enum { MOST_OBJECTS = 65536 };

/* Version 1, with the encodings that every linker uses: a count, then pairs of 32-bit offsets. */
static const char usual_unwind_header[] = { 1, 0x1b, 0x03, 0x3b };

static struct object libc;

/* Another thread may be halfway through unloading some other object, so its records may be gone. */
static bool read_mapped(void *to, const void *from, size_t size)
{
	if (!memory_is_readable((struct span){ (uintptr_t)from, (uintptr_t)from + size }))
		return false;
	memcpy(to, from, size);
	return true;
}

static bool notes_ask_for_avx(const uint32_t *notes, size_t size)
{
	enum { NOTE_HEADER_WORDS = 4 };

	for (size_t i = NOTE_HEADER_WORDS; i + 3 <= size / 4;
	     i += 2 + ALIGN_UP(notes[i + 1], 8) / 4)
		if (notes[i] == GNU_PROPERTY_X86_ISA_1_NEEDED)
			return notes[i + 2] >= GNU_PROPERTY_X86_ISA_1_V3;
	return false;
}

static bool describe(uintptr_t base, const Elf64_Phdr *headers, size_t count, uintptr_t address,
		     struct object *object)
{
	Elf64_Phdr notes = { 0 };

	*object = (struct object){ 0 };
	if (!memory_is_readable((struct span){ (uintptr_t)headers, (uintptr_t)(headers + count) }))
		return false;
	for (size_t i = 0; i < count; i++) {
		const Elf64_Phdr header = headers[i];
		uintptr_t start = base + header.p_vaddr;

		if (header.p_type == PT_LOAD && header.p_flags == (PF_R | PF_X) &&
		    address - start < header.p_filesz) {
			object->code_start = start;
			object->code_end = start + header.p_filesz;
		} else if (header.p_type == PT_GNU_EH_FRAME) {
			object->unwind_header = (const char *)start;
		} else if (header.p_type == PT_GNU_PROPERTY) {
			notes = header;
		}
	}
	if (!object->code_end)
		return false;
	if (object->unwind_header &&
	    !memcmp(object->unwind_header, usual_unwind_header, sizeof(usual_unwind_header))) {
		object->function_count = ((const uint32_t *)object->unwind_header)[2];
		object->functions = (const void *)(object->unwind_header + 12);
	}
	object->needs_avx = notes_ask_for_avx((const void *)(base + notes.p_vaddr), notes.p_filesz);
	return true;
}

bool object_find(uintptr_t address, struct object *object)
{
	struct link_map map = { .l_next = _r_debug.r_map };
	uintptr_t base = 0;
	Elf64_Ehdr header;

	if (address >= libc.code_start && address < libc.code_end) {
		*object = libc;
		return true;
	}
	if (map.l_next && describe(map.l_next->l_addr, (const void *)getauxval(AT_PHDR),
				   getauxval(AT_PHNUM), address, object))
		return true;
	for (int i = 0;
	     i < MOST_OBJECTS && map.l_next && read_mapped(&map, map.l_next, sizeof(map)); i++)
		if (map.l_addr <= address && map.l_addr > base)
			base = map.l_addr;
	return base && base != getauxval(AT_SYSINFO_EHDR) &&
	       read_mapped(&header, (const void *)base, sizeof(header)) &&
	       memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
	       describe(base, (const void *)(base + header.e_phoff), header.e_phnum, address,
			object);
}

bool object_find_libc(struct object *object)
{
	if (!object_find((uintptr_t)gnu_get_libc_version, object) || !object->function_count)
		return false;
	libc = *object;
	return true;
}

static uintptr_t function_start(const struct object *object, uint32_t index)
{
	return (uintptr_t)object->unwind_header + object->functions[index][0];
}

bool object_function(const struct object *object, uintptr_t address, uintptr_t *start,
		     uintptr_t *end)
{
	uint32_t low = 0, high = object->function_count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (function_start(object, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || address >= object->code_end)
		return false;
	*start = function_start(object, low - 1);
	*end = object->code_end;
	if (low < object->function_count)
		*end = MIN(*end, function_start(object, low));
	return *start >= object->code_start;
}

void *object_vdso_function(const char *name)
{
	const char *image = (const char *)getauxval(AT_SYSINFO_EHDR);

	if (!image)
		return NULL;
	/* The kernel maps the whole file, section headers included, linked at zero. */
	const Elf64_Ehdr *header = (const void *)image;
	const Elf64_Shdr *sections = (const void *)(image + header->e_shoff);

	for (const Elf64_Shdr *s = sections; s < sections + header->e_shnum; s++) {
		const Elf64_Sym *symbols = (const void *)(image + s->sh_offset);

		for (size_t i = 0; s->sh_type == SHT_DYNSYM && i < s->sh_size / s->sh_entsize;
		     i++) {
			const char *rest = text_after(
				image + sections[s->sh_link].sh_offset + symbols[i].st_name, name);

			if (rest && !*rest)
				return (void *)(image + symbols[i].st_value);
		}
	}
	return NULL;
}
