/* A collector stops every thread by a signal whose handler blocks, wherever the thread is, and sees
 * a stack pointer inside that thread's stack. No byte of an interrupted transfer is lost or
 * repeated. A handler can also step over a fault by editing the context. */
#include "check.h"
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <ucontext.h>

enum { THREADS = 4, COLLECTIONS = 40, BLOCK = 100000, PRIME = 251 };
static atomic_long progress, quit, epoch;
static __thread char *stack_mark;
static sem_t answered;
static int ends[2];

static void suspend(int sig, siginfo_t *info, void *context)
{
	int saved = errno;
	long stopped_in = epoch;
	sigset_t until_resumed;

	EQ(info->si_signo, sig);
	CHECK(labs(((ucontext_t *)context)->uc_mcontext.gregs[REG_RSP] - (long)stack_mark), <,
	      1 << 20);
	sigfillset(&until_resumed);
	sigdelset(&until_resumed, SIGXCPU);
	OK(sem_post(&answered));
	while (epoch == stopped_in)
		sigsuspend(&until_resumed);
	OK(sem_post(&answered));
	errno = saved;
}

static void resume(int sig)
{
	(void)sig;
}

static void step_over(int sig, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	EQ(info->si_addr, registers[REG_RIP]);
	registers[REG_RIP] += 2;
	registers[REG_RAX] = sig;
}

static long transfer(long sends, long done)
{
	static unsigned char blocks[2][BLOCK];
	unsigned char *block = blocks[sends];

	for (long i = 0; sends && i < BLOCK; i++)
		block[i] = (done + i) % PRIME;
	long moved = sends ? write(ends[1], block, BLOCK) : read(ends[0], block, BLOCK);

	for (long i = 0; !sends && i < moved; i++)
		EQ(block[i], (done + i) % PRIME);
	if (moved < 0)
		EQ(errno, EINTR);
	return moved;
}

static void *mutator(void *arg)
{
	long role = (long)arg, done = 0, moved = -1, result;

	stack_mark = __builtin_frame_address(0);
	OK(sem_post(&answered));
	for (; role ? !quit : moved; progress++) {
		if (role < 2 && (moved = transfer(role, done)) > 0)
			done += moved;
		if (role == 2)
			sleep_ms(1);
		if (role == 3) {
			__asm__ volatile("ud2" : "=a"(result));
			EQ(result, SIGILL);
		}
	}
	if (role == 1)
		OK(close(ends[1]));
	return (void *)done;
}

static void signal_all(const pthread_t *threads, int sig)
{
	for (int i = 0; i < THREADS; i++)
		EQ(pthread_kill(threads[i], sig), 0);
	for (int i = 0; i < THREADS; i++)
		OK(sem_wait(&answered));
}

int main(void)
{
	struct sigaction action = { .sa_sigaction = step_over, .sa_flags = SA_SIGINFO };
	pthread_t threads[THREADS];

	OK(sigaction(SIGILL, &action, NULL));
	action.sa_sigaction = suspend;
	sigfillset(&action.sa_mask);
	OK(sigaction(SIGPWR, &action, NULL));
	on_signal(SIGXCPU, resume, 0);
	OK(sem_init(&answered, 0, 0));
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	for (int i = 0; i < THREADS; i++) {
		threads[i] = start(mutator, i);
		OK(sem_wait(&answered));
	}
	for (int i = 0; i < COLLECTIONS; i++) {
		signal_all(threads, SIGPWR);
		long before = progress;

		usleep(300);
		EQ(progress, before);
		epoch++;
		signal_all(threads, SIGXCPU);
	}
	quit = 1;
	EQ(join(threads[0]), join(threads[1]));
	join(threads[2]);
	join(threads[3]);
}
