/* chan.h - a channel, as select sees it.
 * Invariants: standing offers to receive mean an empty buffer, and offers to send a full one. */
#pragma once

#include "api/choice.h"

struct weft_chan {
	struct mutex lock;
	bool closed;
	struct list senders, receivers;
	size_t element_size, capacity;
	size_t head, length;
	char buffer[];
};

/* These return 0, -EPIPE or -EAGAIN. The caller finishes `*partner` once it has unlocked. */
int chan_send_locked(weft_chan *chan, const void *value, struct offer **partner);
int chan_recv_locked(weft_chan *chan, void *value, struct offer **partner);
