#include "syscall/net/socket_options.h"

#include <linux/net_tstamp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "io/poller.h"
#include "syscall/file/calls.h"
#include "syscall/net/calls.h"

PER_ACTIVATION _Atomic bool options_may_matter[2];

bool options_ask_kernel(const struct io_call *call, struct descriptor *d, int fd)
{
	if (call->dont_wait || !kind_is_stream(call->kind))
		return false;
	/* The end of each call is stamped. */
	if (call->direction == WRITING)
		return socket_option(fd, SO_TIMESTAMPING_OLD) & SOF_TIMESTAMPING_TX_RECORD_MASK;
	/* The fd through which the mark was set is of another kind by now. */
	return !descriptor_is_private(d) && socket_option(fd, SO_RCVLOWAT) > 1;
}

bool option_is_timeout(int level, int option)
{
	return level == SOL_SOCKET && (option == SO_RCVTIMEO_OLD || option == SO_SNDTIMEO_OLD ||
				       option == SO_RCVTIMEO_NEW || option == SO_SNDTIMEO_NEW);
}

static void note_timeout(struct thread *self, long result)
{
	int64_t seconds;

	if (!result && !USER_READ(&seconds, ARG(self, 3)) && seconds < 0)
		descriptor_note_negative_timeout(INT_ARG(self, 0));
	descriptor_modes_changed(INT_ARG(self, 0));
}

/* The file stays open, and may next be watched in another set. */
static void forget(int fd)
{
	poller_unwatch(fd);
	descriptor_forget(fd);
}

/* Most programs that set the option turn it off, or ask for a reset. */
static bool asks_to_linger(struct thread *self)
{
	struct linger linger;

	return USER_READ(&linger, ARG(self, 3)) || (linger.l_onoff && linger.l_linger);
}

long call_setsockopt(struct thread *self)
{
	int level = INT_ARG(self, 1), option = INT_ARG(self, 2);
	long result = call_directly(self);

	if (level == SOL_SOCKET && option == SO_RCVLOWAT)
		STORE(&options_may_matter[READING], true, relaxed);
	if (level == SOL_SOCKET && (option == SO_TIMESTAMPING_OLD || option == SO_TIMESTAMPING_NEW))
		STORE(&options_may_matter[WRITING], true, relaxed);
	if (level == SOL_SOCKET && option == SO_LINGER && !result && asks_to_linger(self))
		STORE(&sockets_may_linger, true, relaxed);
	else if ((level == SOL_SOCKET && option == SO_RCVLOWAT) ||
		 (level == SOL_TCP && option == TCP_ULP))
		forget(INT_ARG(self, 0));
	else if (option_is_timeout(level, option))
		note_timeout(self, result);
	return result;
}

long call_getsockopt(struct thread *self)
{
	enum { PEER_PIDFD = 77 }; /* newer than the oldest supported kernel headers */

	if (INT_ARG(self, 1) == SOL_SOCKET && INT_ARG(self, 2) == PEER_PIDFD)
		return thread_call_blocking(self, call_storing);
	return call_directly(self);
}
