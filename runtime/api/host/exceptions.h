/* exceptions.h - the C++ runtime's record of the exceptions that a thread is throwing or handling.
 * It is a stack that mirrors the thread's own, so each generator needs one too. */
#pragma once

#include "base/base.h"

/* As the Itanium C++ ABI has it. */
struct exceptions {
	void *caught;
	unsigned uncaught;
};

/* Gives the calling thread's record. */
typedef struct exceptions *exceptions_locator(void);

/* NULL if the process has no C++ runtime. */
exceptions_locator *exceptions_find_locator(void);
