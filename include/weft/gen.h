/* gen.h - generators: functions with a stack of their own, run by whoever asks for a value. */
#ifndef WEFT_GEN_H
#define WEFT_GEN_H

#include <weft/base.h>

typedef void weft_gen_function(weft_gen *gen, void *argument);

/* Runs nothing yet. A `stack_size` of 0 is 256 KiB. */
WEFT_API int weft_gen_new(weft_gen **gen, weft_gen_function *function, void *argument,
			  size_t stack_size);
/* If the function is half way, its yield returns -ECANCELED so that it can clean up. */
WEFT_API void weft_gen_free(weft_gen *gen);
/* Runs the function to its next yield. -EPIPE once it has returned. `value` may be NULL. */
WEFT_API int weft_gen_next(weft_gen *gen, void **value);
/* For the function, at any depth of calls. */
WEFT_API int weft_gen_yield(weft_gen *gen, void *value);

#endif
