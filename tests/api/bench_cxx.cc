/* bench_cxx.cc - workloads of bench.c on weft/weft.hpp, with tasks and with coroutines.
 * Usage: bench-cxx [co_await] NAME COUNT. It prints "NAME VALUE ns". */
#include <cstdio>
#include <string_view>
#include <unistd.h>
#include <vector>
#include <weft/weft.hpp>

enum { BATCH = 1000, RING_SIZE = 1000, TIME_LIMIT_SECONDS = 60 };

static bool uses_coroutines;
static weft::wait_group running;
static std::vector<weft::channel<long>> boxes;
static long rounds;

static weft::task<> count_down()
{
	running.count_down();
	co_return;
}

static long spawn(long n)
{
	long done = 0;

	for (; done < n; done += BATCH) {
		running.add(BATCH);
		for (long i = 0; i < BATCH; i++)
			if (uses_coroutines)
				weft::spawn_detached(count_down());
			else
				weft::spawn_detached([waiter = &running] { waiter->count_down(); });
		running.wait();
	}
	return done;
}

static void pass_token(size_t me)
{
	weft::channel<long> &in = boxes[me], &out = boxes[(me + 1) % boxes.size()];

	for (long i = 0, token = 1; i < rounds; i++) {
		if (me == 0)
			out.send(token);
		token = *in.recv();
		if (me != 0)
			out.send(token);
	}
	running.count_down();
}

static weft::task<> await_token(size_t me)
{
	weft::channel<long> &in = boxes[me], &out = boxes[(me + 1) % boxes.size()];

	for (long i = 0, token = 1; i < rounds; i++) {
		if (me == 0)
			co_await out.async_send(token);
		token = *co_await in.async_recv();
		if (me != 0)
			co_await out.async_send(token);
	}
	running.count_down();
}

static long ring_of(size_t size, long n)
{
	boxes = std::vector<weft::channel<long>>(size);
	rounds = n / static_cast<long>(size);
	running.add(size);
	for (size_t i = 0; i < size; i++)
		if (uses_coroutines)
			weft::spawn_detached(await_token(i));
		else
			weft::spawn_detached([i] { pass_token(i); });
	running.wait();
	return rounds * static_cast<long>(size);
}

static long run(std::string_view name, long n)
{
	return name == "spawn" ? spawn(n) : ring_of(name == "ring" ? RING_SIZE : 2, n);
}

int main(int argc, char **argv)
{
	uses_coroutines = argc > 1 && std::string_view(argv[1]) == "co_await";
	const bool has_all = argc == 3 + uses_coroutines;
	const std::string_view name = has_all ? argv[argc - 2] : "";
	const long n = has_all ? std::strtol(argv[argc - 1], nullptr, 10) : 0;

	if (n < RING_SIZE || (name != "spawn" && name != "pingpong" && name != "ring")) {
		std::fputs("usage: bench-cxx [co_await] spawn|pingpong|ring COUNT, from 1000\n",
			   stderr);
		return 2;
	}
	alarm(TIME_LIMIT_SECONDS);
	run(name, n / 4); /* warm-up */

	const int64_t start = weft_now();
	const long operations = run(name, n);

	std::printf("%s %.1f ns\n", name.data(),
		    static_cast<double>(weft_now() - start) / static_cast<double>(operations));
}
