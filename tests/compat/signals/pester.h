/* For cases in which another process keeps sending a signal. */
#pragma once
#include "check.h"
#include <sys/prctl.h>

static inline pid_t start_pestering(int signal)
{
	pid_t parent = getpid(), sender = OK(fork());

	if (sender)
		return sender;
	OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	while (getppid() == parent) {
		for (int burst = 0; burst < 50; burst++)
			kill(parent, signal);
		usleep(200);
	}
	_exit(0);
}

static inline void stop_pestering(pid_t sender)
{
	OK(kill(sender, SIGKILL));
	EQ(reap(sender), -SIGKILL);
}
