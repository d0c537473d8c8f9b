#include "preload/timeouts.h"

#include <dlfcn.h>

#include "syscall/net/socket_options.h"

EXPORTED int wrapped_setsockopt(int fd, int level, int option, const void *value,
				unsigned size) __asm__("setsockopt");

static typeof(wrapped_setsockopt) *next_setsockopt;

void timeouts_init(void)
{
	next_setsockopt = dlsym(RTLD_NEXT, "setsockopt");
}

int wrapped_setsockopt(int fd, int level, int option, const void *value, unsigned size)
{
	if (unlikely(!next_setsockopt)) /* another library's constructor has come first */
		timeouts_init();
	int result = next_setsockopt(fd, level, option, value, size);
	int64_t seconds;

	if (result || !option_is_timeout(level, option) || size < sizeof(seconds))
		return result;
	memcpy(&seconds, value, sizeof(seconds));
	if (seconds < 0)
		STORE(&timeouts_may_be_negative, true, relaxed);
	return 0;
}
