/* timeouts.h - setsockopt is interposed. A negative timeout cannot be read back from the socket, so
 * one that is set while the runtime is dormant must be seen there. */
#pragma once

/* At start-up, since dlsym() takes the loader's lock and clears dlerror(). */
void timeouts_init(void);
