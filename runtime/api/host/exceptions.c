#include "api/host/exceptions.h"

#include <dlfcn.h>
#include <link.h>

#define LOCATOR "__cxa_get_globals"

/* The reference also makes a program that has the runtime linked in export it. */
extern exceptions_locator linked_locator __asm__(LOCATOR) __attribute__((weak));

static int find_library(struct dl_phdr_info *object, size_t size __attribute__((unused)),
			void *found)
{
	static const char *const libraries[] = { "libstdc++.so.6", "libc++abi.so.1" };
	size_t length = strlen(object->dlpi_name);

	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++) {
		size_t ending = strlen(libraries[i]);

		if (length >= ending &&
		    !memcmp(object->dlpi_name + length - ending, libraries[i], ending)) {
			*(const char **)found = libraries[i];
			return true;
		}
	}
	return false;
}

/* A program in C may load a plug-in in C++ at any time. The handle keeps its runtime for good. */
exceptions_locator *exceptions_find_locator(void)
{
	static exceptions_locator *_Atomic known;
	exceptions_locator *locator = linked_locator ?: LOAD(&known, relaxed);
	const char *name;

	if (locator || !dl_iterate_phdr(find_library, &name))
		return locator;
	void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);

	locator = library ? dlsym(library, LOCATOR) : NULL;
	STORE(&known, locator, relaxed);
	return locator;
}
