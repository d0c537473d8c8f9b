/* Changing the user id from one thread changes it for all, blocked or running, without
 * interrupting their reads. Run as root, it also checks that file access is really given up. */
#include "check.h"
#include <stdatomic.h>

enum { THREADS = 8 };
static uid_t original, target;
static int gate[2];
static char *private_file;
static atomic_int arrived, changed;

static void *bystander(void *arg)
{
	OK(close(OK(open(private_file, O_RDONLY))));
	arrived++;
	if ((long)arg < 2)
		while (!changed) {
		}
	else
		get(gate[0]);
	EQ(getuid(), target);
	EQ(geteuid(), target);
	if (target != original)
		FAILS(open(private_file, O_RDONLY), EACCES);
	return arg;
}

static void *changer(void *arg)
{
	while (arrived < THREADS)
		sleep_ms(1);
	sleep_ms(20);
	OK(setresuid(target, target, original));
	changed = 1;
	for (int i = 0; i < THREADS; i++)
		put(gate[1], 'g');
	return arg;
}

int main(void)
{
	original = geteuid();
	target = original == 0 ? 65534 : original;
	OK(mkstemp(private_file = temp_name()));
	OK(pipe(gate));
	pthread_t t = start(changer, 0);
	run_threads(THREADS, bystander);
	join(t);
	EQ(geteuid(), target);
	OK(setuid(original));
	OK(unlink(private_file));
}
