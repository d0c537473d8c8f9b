/* timeouts.c - libc's setsockopt. A negative timeout cannot be read back from the socket, so one
 * that is set while the runtime is dormant must be seen here. */
#include <dlfcn.h>

#include "syscall/net/socket_options.h"

EXPORTED int wrapped_setsockopt(int fd, int level, int option, const void *value,
				unsigned size) __asm__("setsockopt");

int wrapped_setsockopt(int fd, int level, int option, const void *value, unsigned size)
{
	static typeof(wrapped_setsockopt) *_Atomic next;

	if (unlikely(!LOAD(&next, relaxed)))
		STORE(&next, dlsym(RTLD_NEXT, "setsockopt"), relaxed);
	int result = LOAD(&next, relaxed)(fd, level, option, value, size);
	int64_t seconds;

	if (result || !option_is_timeout(level, option))
		return result;
	memcpy(&seconds, value, sizeof(seconds));
	if (seconds < 0)
		STORE(&timeouts_may_be_negative, true, relaxed);
	return 0;
}
