/* messages.h - control data, and calls that move many messages at once. */
#pragma once

#include <sys/socket.h>

#include "sched/thread.h"

/* Before a message is sent: notes that the descriptors in it are about to be shared. */
void message_share_descriptors(const struct msghdr *message);
/* How many descriptors the message can receive. */
int message_capacity(const struct msghdr *message);
/* Makes the thread's call. If it is a recvmsg, room is kept meanwhile for what it may bring. */
long message_call_with_room(struct thread *self, long (*call)(struct thread *self));
/* From a coroutine, after the program's message has been received: see syscall/file/numbers.h. */
void message_admit_descriptors(const struct msghdr *address);
