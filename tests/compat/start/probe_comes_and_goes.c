/* Probes are put on a running server and taken off again: on libc's functions that wait, and on the
 * five-byte nop that newer kernels turn into a call. */
#include "probes.h"
#include <stdatomic.h>
#include <sys/mman.h>

enum { PAIRS = 3, STEPS = 100, PATIENCE_MS = 10000 };

static struct {
	_Atomic long steps;
	_Atomic bool stopping;
} * shared;
static int asks[PAIRS][2], answers[PAIRS][2];

void marker(void);
__asm__(".pushsection .text\n .balign 16\n marker: .byte 0x0f, 0x1f, 0x44, 0, 0\n ret\n .popsection");

static void *answer(long pair)
{
	for (char c; (c = get(asks[pair][0]));)
		put(answers[pair][1], c);
	return NULL;
}

static void *converse(void *number)
{
	long pair = (long)number / 2;

	if ((long)number % 2)
		return answer(pair);
	for (; !shared->stopping; shared->steps++) {
		marker();
		put(asks[pair][1], 'x');
		EQ(get(answers[pair][0]), 'x');
	}
	put(asks[pair][1], 0);
	return NULL;
}

static void await_steps(void)
{
	long goal = shared->steps + STEPS;

	for (long end = now_ms() + PATIENCE_MS; shared->steps < goal; sleep_ms(1))
		CHECK(now_ms(), <, end);
}

/* The kernel maps this page when a return probe is first hit. */
static bool was_hit(pid_t server)
{
	char line[PATH_MAX + 100];
	bool found = false;

	snprintf(line, sizeof(line), "/proc/%d/maps", server);
	FILE *maps = fopen(line, "r");

	while (fgets(line, sizeof(line), maps))
		found |= strstr(line, "[uprobes]") != NULL;
	EQ(fclose(maps), 0);
	return found;
}

static void check(const void *code, bool on_return)
{
	struct perf_event_attr probe = probe_at(code, on_return);
	int event = 0;

	shared->stopping = false;
	pid_t server = OK(fork());

	if (!server) {
		run_threads(2 * PAIRS, converse);
		exit(0);
	}
	for (int visit = 0; visit < 2 && event >= 0; visit++) {
		await_steps();
		event = (int)syscall(SYS_perf_event_open, &probe, server, -1, -1, 0);
		await_steps();
		close(event);
	}
	await_steps();
	bool missed = on_return && !was_hit(server);

	shared->stopping = true;
	EQ(reap(server), 0);
	need(event >= 0, "the right to use uprobes");
	EQ(missed, false);
}

int main(void)
{
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	for (int i = 0; i < PAIRS; i++) {
		OK(pipe(asks[i]));
		OK(pipe(answers[i]));
	}
	check(read, true);
	check(read, false);
	check(write, true);
	check(marker, false);
	check(marker, true);
}
