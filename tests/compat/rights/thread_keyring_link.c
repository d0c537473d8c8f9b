/* A key that is linked into a thread's keyring is that thread's alone, and goes when it ends.
 * Servers that act for a different user on each thread keep Kerberos tickets and file keys that
 * way. */
#include "skip.h"
#include <linux/keyctl.h>
#include <sys/syscall.h>

enum { POSSESSOR_ONLY = 0x3f000000, STRANGERS = 8 };
static long key, session;
static _Atomic long readings;

static long read_key(void)
{
	char secret[8];
	return syscall(SYS_keyctl, KEYCTL_READ, key, secret, sizeof secret);
}

static void *take_key(void *arg)
{
	OK(syscall(SYS_keyctl, KEYCTL_LINK, key, KEY_SPEC_THREAD_KEYRING));
	OK(syscall(SYS_keyctl, KEYCTL_UNLINK, key, session));
	return arg;
}

static void *stranger(void *arg)
{
	for (long began = now_ms(); now_ms() - began < 200;)
		readings += read_key() >= 0;
	return arg;
}

int main(void)
{
	session = syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL);
	need(session > 0, "keyrings");
	key = OK(syscall(SYS_add_key, "user", "ticket", "secret", 6, session));
	OK(syscall(SYS_keyctl, KEYCTL_SETPERM, key, POSSESSOR_ONLY));
	join(start(take_key, 0));
	sleep_ms(50); /* a thread lingers in the kernel for a moment after it has been joined */
	run_threads(STRANGERS + cpus(), stranger);
	EQ(readings, 0);
}
