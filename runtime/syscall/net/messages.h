/* messages.h - control data, and calls that move many messages at once. */
#pragma once

#include <sys/socket.h>

#include "sched/thread.h"

/* Before a message is sent: notes that the descriptors in it are about to be shared. True if
 * there are any. */
bool message_share_descriptors(const struct msghdr *message);
/* How many descriptors the message can receive. */
int message_capacity(const struct msghdr *message);
/* From a fiber, after the program's message has been received: see headroom_admit(). */
void message_admit_descriptors(const struct msghdr *address);
