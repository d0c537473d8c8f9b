/* Tasks and coroutines that each wait for another thing, for the tools to look at. They end with
 * the standard input or, given an argument, after a moment. */
#include "cases.h"

static int silent[2];

static int receive(void *unused)
{
	weft_chan *chan = new_chan(0, 0);

	EQ(weft_chan_recv(chan, unused, WEFT_FOREVER), -ECANCELED);
	weft_chan_free(chan);
	return 0;
}

static int select_nothing(void *unused)
{
	return weft_select(unused, 0, WEFT_FOREVER);
}

static int join_own_group(void *group)
{
	return weft_group_wait(group, WEFT_FOREVER);
}

static int sleep_for_ever(void *unused __attribute__((unused)))
{
	return weft_sleep(WEFT_FOREVER);
}

static int read_nothing(void *unused __attribute__((unused)))
{
	return (int)read(silent[0], &(char){ 0 }, 1);
}

static int doze(weft_coro *coro, void *reads)
{
	int result = 0;

	WEFT_CORO_BEGIN(coro);
	if (*(bool *)reads)
		WEFT_CORO_AWAIT(coro, result, weft_case_readable(silent[0]), WEFT_FOREVER);
	else
		WEFT_CORO_SLEEP(coro, result, WEFT_FOREVER);
	WEFT_CORO_END(coro);
	return result;
}

static void add_coroutine(weft_group *group, const char *name, bool reads)
{
	struct weft_options options = { .name = name, .context = weft_group_context(group) };

	EQ(weft_coro_spawn_with(NULL, doze, &reads, sizeof(reads), &options), 0);
}

static void add(weft_group *group, const char *name, weft_group_function *function, void *argument)
{
	EQ(weft_group_spawn(group, function, argument, &(struct weft_options){ .name = name }), 0);
}

/* Under a limit on threads, until spawning is refused. */
static int outnumber_the_workers(void)
{
	const struct weft_options options = { .name = "latecomer" };
	weft_group *group;
	int accepted = 0;

	EQ(weft_group_new(&group, 0), 0);
	while (!weft_group_spawn(group, sleep_for_ever, NULL, &options))
		accepted++;
	dprintf(STDOUT_FILENO, "%d\n", accepted);
	return (int)read(STDIN_FILENO, &(char){ 0 }, 1);
}

int main(int argc, char **argv)
{
	weft_group *group;

	if (argc > 1 && !strcmp(argv[1], "crowded"))
		return outnumber_the_workers();
	OK(pipe(silent));
	EQ(weft_group_new(&group, 5), 0);
	add(group, "receiver", receive, NULL);
	add(group, "selector", select_nothing, NULL);
	add(group, "joiner", join_own_group, group);
	add(group, "sleeper", sleep_for_ever, NULL);
	add(group, "reader", read_nothing, NULL);
	for (int i = 0; i < 300; i++) {
		add_coroutine(group, i % 3 ? "dozer" : NULL, i % 3 == 0);
		add(group, "latecomer", sleep_for_ever, NULL);
	}
	dprintf(STDOUT_FILENO, "ready\n");
	OK(argc > 1 ? weft_sleep(WEFT_SECOND / 2) : read(STDIN_FILENO, &(char){ 0 }, 1));
	weft_group_free(group);
	return 0;
}
