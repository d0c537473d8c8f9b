#include "preload/sanitizer.h"

#include <link.h>
#include <pthread.h>
#include <sys/auxv.h>

#include "api/host/checkers.h"

/* For their addresses. Unlike a failed dlsym(), a weak symbol allocates nothing. */
extern const char asan_start[] __asm__("__asan_init") __attribute__((weak));
extern const char lsan_start[] __asm__("__lsan_init") __attribute__((weak));
extern const char msan_start[] __asm__("__msan_init") __attribute__((weak));

static bool has_early_constructors(const struct link_map *program)
{
	for (const Elf64_Dyn *entry = program->l_ld; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == DT_PREINIT_ARRAYSZ)
			return entry->d_un.d_val;
	return false;
}

static bool holds_tool_name(const char *bytes, size_t size)
{
	static const char name[] = "SanitizerTool";

	for (size_t i = 0; i + sizeof(name) <= size; i++)
		if (bytes[i] == name[0] && !memcmp(bytes + i, name, sizeof(name)))
			return true;
	return false;
}

/* gcc exports none of a static runtime's own names. Such a runtime starts from .preinit_array,
 * which few other programs have, and defines pthread_create, so the executable exports that. */
static bool is_linked_in(void)
{
	const struct link_map *program = _r_debug.r_map;
	const Elf64_Phdr *headers = (const void *)getauxval(AT_PHDR);
	const Elf64_Phdr *end = headers + getauxval(AT_PHNUM);
	bool creates_threads = false;

	if (!program || !has_early_constructors(program))
		return false;
	for (const Elf64_Phdr *h = headers; h < end; h++)
		creates_threads |=
			h->p_type == PT_LOAD &&
			(uintptr_t)pthread_create - program->l_addr - h->p_vaddr < h->p_filesz;
	for (const Elf64_Phdr *h = headers; creates_threads && h < end; h++)
		if (h->p_type == PT_LOAD && (h->p_flags & (PF_R | PF_W)) == PF_R &&
		    holds_tool_name((const char *)(program->l_addr + h->p_vaddr), h->p_filesz))
			return true;
	return false;
}

/* ThreadSanitizer is not known by __tsan_init, which the sharing meter defines too. */
bool sanitizer_is_present(void)
{
	return asan_start || lsan_start || checks_races() || msan_start || is_linked_in();
}

/* Its concern is a library that takes malloc from it, which this one does not. */
void sanitizer_let_lead(void)
{
	for (struct link_map *map = _r_debug.r_map; asan_start && map; map = map->l_next)
		if (map->l_ld == _DYNAMIC)
			map->l_name += strlen(map->l_name);
}
