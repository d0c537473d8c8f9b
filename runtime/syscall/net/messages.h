/* messages.h - control data, and calls that move many messages at once. */
#pragma once

#include <sys/socket.h>

/* Before a message is sent: notes that the descriptors in it are about to be shared. */
void message_share_descriptors(const struct msghdr *message);
/* From a coroutine, after the program's message has been received: see syscall/file/numbers.h. */
void message_admit_descriptors(const struct msghdr *address);
