/* weft/weft.hpp. It is one file because the headers take most of the time to compile. */
#include <stdexcept>
#include <string>
#include <vector>
#include <weft/weft.hpp>

#include "cases.h"

using namespace std::chrono_literals;

static_assert(std::ranges::input_range<weft::generator<std::string>>);
static_assert(std::ranges::input_range<weft::channel<std::unique_ptr<int>>>);
static_assert(!std::ranges::sized_range<weft::channel<int>>);

/* Can only be moved, and counts its kind, so that a lost or doubled one shows. */
struct token {
	explicit token(long given) noexcept : number(given)
	{
		alive++;
	}

	token(token &&other) noexcept : token(std::exchange(other.number, 0))
	{
	}

	token &operator=(token &&other) noexcept
	{
		number = std::exchange(other.number, 0);
		return *this;
	}

	~token()
	{
		alive--;
	}

	static inline std::atomic<long> alive;
	long number;
};

/* The errno of a system_error, -1 for a range_error, -2 for a future_error, or else 0. */
template <class F> static int failure_of(F function)
{
	try {
		function();
	} catch (const std::system_error &error) {
		return error.code().value();
	} catch (const std::range_error &) {
		return -1;
	} catch (const std::future_error &) {
		return -2;
	}
	return 0;
}

#define THROWS(statement, failure) EQ(failure_of([&] { statement; }), failure)

static void fail()
{
	throw std::range_error("planted");
}

static void sleep_for_ever()
{
	weft::this_task::sleep_for(std::chrono::hours::max());
}

static void deadlines_take_any_span_or_time()
{
	using std::chrono::system_clock;
	const int64_t before = weft_now();

	EQ(weft::deadline().native_handle(), WEFT_FOREVER);
	EQ(weft::deadline(std::chrono::hours::max()).native_handle(), WEFT_FOREVER);
	EQ(weft::deadline(std::chrono::hours::min()).native_handle(), WEFT_NO_WAIT);
	EQ(weft::deadline(std::chrono::steady_clock::time_point(7ns)).native_handle(), 7);
	EQ(weft::deadline(std::chrono::sys_days::max()).native_handle(), WEFT_FOREVER);
	CHECK(weft::deadline(1.5s).native_handle(), >=, before + 1500 * WEFT_MILLISECOND);
	CHECK(weft::deadline(system_clock::now() + 1h).native_handle(), >,
	      before + 3599 * WEFT_SECOND);
}

static void a_future_gives_a_value_or_an_exception_once()
{
	weft::channel<int> gate;
	auto moved = weft::spawn(
		[&, held = token(7)]() mutable { return token(held.number + *gate.recv()); });

	THROWS(moved.get(1ms), ETIMEDOUT);
	EQ(moved.wait_for(0s) == std::future_status::timeout && !moved.is_ready(), true);
	gate.send(1);
	moved.wait();
	EQ(token::alive, 1);
	EQ(moved.get().number, 8);
	THROWS(moved.get(), -2);
	THROWS(weft::spawn_blocking(fail).get(), -1);
	THROWS(weft::spawn([held = token(1)] {}, { .node = -1 }).get(), EINVAL);
	EQ(token::alive, 0);
}

static void a_future_waits_for_its_task_even_when_cancelled()
{
	const weft::context cancelled(0s);
	const weft::context_scope scope(cancelled);
	bool ended = false;

	static_cast<void>(weft::spawn([&] { ended = !weft_sleep(5 * WEFT_MILLISECOND); }));
	EQ(ended, true);
	EQ(weft_context_current(), cancelled.native_handle());
}

static void detached_work_keeps_its_captures()
{
	weft::channel<long> results;

	weft::spawn_detached([&results] { results.send(1); });
	weft::spawn_detached([&results, held = token(2)] { results.send(held.number); });
	weft::spawn([&results, held = token(4)] { results.send(held.number); }).detach();
	weft::spawn_detached([&results, held = token(8)]() -> weft::task<> {
		co_await weft::after(1ms);
		co_await results.async_send(held.number);
	});
	EQ(*results.recv() + *results.recv() + *results.recv() + *results.recv(), 15);
	while (token::alive)
		let_others_park();
}

static void a_promise_is_kept_or_broken()
{
	weft::promise<token> kept;
	auto value = kept.get_future();
	auto keeper = weft::spawn([&] { kept.set_value(token(3)); });

	EQ(value.get().number, 3);
	keeper.get();
	THROWS(kept.set_value(token(4)), -2);
	THROWS(kept.get_future().detach(), -2);
	auto orphan = weft::promise<>().get_future();

	THROWS(orphan.get(), -2);
}

static void a_channel_moves_an_element_only_if_it_takes_it()
{
	{
		weft::channel<token> chan(2);
		token third(3);

		EQ(chan.send(token(1)) && chan.try_send(token(2)), true);
		EQ(chan.try_send(std::move(third)), false);
		THROWS(chan.send(std::move(third), 1ms), ETIMEDOUT);
		EQ(weft::select(chan.async_send(std::move(third)), weft::otherwise).index(), 1);
		EQ(chan.close() && !chan.close() && !chan.send(std::move(third)), true);
		EQ(third.number, 3);
		EQ(chan.try_recv()->number, 1);
		EQ(chan.size(), 1);
		EQ(token::alive, 2);
	}
	EQ(token::alive, 0);
}

static void a_channel_is_a_range()
{
	weft::channel<std::string> words;
	const std::string word(40, 'x');
	auto sender = weft::spawn([&] {
		for (int i = 0; i < 100; i++)
			words.send(word);
		words.close();
	});
	std::string all;

	for (std::string &each : words)
		all += each;
	EQ(all == std::string(4000, 'x'), true);
	EQ(words.try_recv().has_value(), false);
}

static void select_gives_the_index_and_the_result()
{
	weft::channel<token> chan(1);
	weft::counting_semaphore permits(0);
	weft::wait_group busy(1);
	weft::timer timer;
	weft::context context;
	weft::promise<long> promise;
	auto future = promise.get_future();
	int ends[2];
	auto choose = [&](weft::deadline limit) {
		return weft::select(chan.async_recv(), permits.async_acquire(), timer.async_wait(),
				    weft::readable(ends[0]), busy.async_wait(),
				    context.async_wait(), weft::after(1h), weft::after(limit));
	};

	OK(pipe(ends));
	EQ(choose(1ms).index(), 7);
	chan.send(token(5));
	EQ(std::get<0>(choose({}))->number, 5);
	permits.release(2);
	EQ(choose({}).index(), 1);
	EQ(permits.try_acquire() && !permits.try_acquire_for(1ms), true);
	timer.reset(1ms);
	EQ(choose({}).index(), 2);
	put(ends[1], 'x');
	EQ(choose({}).index(), 3);
	get(ends[0]);
	busy.count_down();
	EQ(choose({}).index(), 4);
	busy.add();
	context.request_stop(std::errc::io_error);
	EQ(std::get<5>(choose({})).value(), EIO);
	promise.set_value(6);
	EQ(std::get<1>(weft::select(chan.async_recv(), future.async_get())), 6);

	const weft::context_scope scope(context);

	THROWS(weft::select(chan.async_recv(), weft::after(1h)), ECANCELED);
}

static void a_group_carries_the_first_exception()
{
	weft::group group(4);

	group.spawn(sleep_for_ever);
	group.spawn([]() -> weft::task<> { co_await weft::after({}); });
	group.spawn([](const std::stop_token &stop) {
		while (!stop.stop_requested())
			usleep(1000);
	});
	THROWS(group.wait(1ms), ETIMEDOUT);
	EQ(group.exception() == nullptr, true);
	group.spawn(fail);
	THROWS(group.wait(), -1);
	THROWS(weft::select(group.async_wait()), -1);
	THROWS(std::rethrow_exception(group.exception()), -1);
	EQ(group.get_context().cause().value(), ECANCELED);
}

static void a_group_ends_all_that_it_was_given()
{
	{
		weft::group group(1);
		auto hold = [] { return [held = token(1)] { sleep_for_ever(); }; };

		THROWS(group.spawn(hold(), { .inherit_context = true }), EINVAL);
		group.spawn(hold());
		group.spawn(hold(), { .node = WEFT_NODE(100000) });
		group.spawn(hold());
		EQ(token::alive, 3);
	}
	EQ(token::alive, 0);
}

static void stop_tokens_go_both_ways()
{
	std::stop_source source;
	const weft::context root(source.get_token());
	const std::stop_token of_root = root.get_token();
	const weft::context leaf = root.child(), timed = root.child(1ms);
	weft::wait_group stopped(1);
	const std::stop_callback on_timeout(timed.get_token(), [&] { stopped.count_down(); });
	auto sleeper = weft::spawn(sleep_for_ever, { .context = leaf });

	stopped.wait();
	EQ(timed.cause() == std::errc::timed_out, true);
	EQ(leaf.get_token() == leaf.get_token() && leaf.get_token() != of_root, true);
	EQ(of_root.stop_requested(), false);
	source.request_stop();
	EQ(of_root.stop_requested(), true);
	THROWS(sleeper.get(), ECANCELED);
	EQ(weft::this_task::get_stop_token().stop_possible(), false);
}

static void a_context_carries_typed_values()
{
	static const weft::key<token> request, other;
	{
		const weft::context root;
		const weft::context_scope scope(root.child());
		auto look = [] { return weft::context::current().get(request)->number; };

		EQ(root.set(request, token(9)) && !root.set(request, token(1)), true);
		EQ(root.get(other), nullptr);
		EQ(weft::spawn(look, { .inherit_context = true }).get(), 9);
	}
	EQ(token::alive, 0);
}

static void count_down(weft::generator<token>::yielder &yield, long from)
{
	const token on_the_stack(from);

	if (!from)
		return;
	yield(token(from));
	count_down(yield, from - 1);
}

static void a_generator_is_a_range_that_unwinds()
{
	auto from_three = [] {
		return weft::generator<token>([](auto &yield) {
			count_down(yield, 3);
			fail();
		});
	};
	long digits = 0;

	THROWS(for (token &each : from_three()) digits = 10 * digits + each.number, -1);
	EQ(digits, 321);
	for (token &each : from_three())
		if (each.number == 2)
			break;
	EQ(token::alive, 0);
	for (int each : weft::generator<int>([](auto &) {}))
		EQ(each, !each);
}

static weft::task<long> depth_of(long depth)
{
	if (!depth)
		co_return 0;
	const long below = co_await depth_of(depth - 1);

	co_return below + 1;
}

static weft::task<> fail_later()
{
	co_await weft::after(1ms);
	fail();
}

static weft::task<token> await_each_kind(weft::channel<token> &chan, int fd)
{
	long sum = co_await depth_of(100000);
	const std::optional<token> received = co_await chan.async_recv();

	sum += received->number;
	sum += co_await weft::spawn([] { return 20; });
	const auto chosen = co_await weft::async_select(weft::readable(fd), weft::after(1ms));

	EQ(chosen.index(), 1);
	co_await chan.async_send(token(sum));
	co_await weft::readable(fd);
	try {
		co_await fail_later();
	} catch (const std::range_error &) {
		sum += get(fd);
	}
	co_return token(sum);
}

static void a_coroutine_awaits_each_kind_of_thing()
{
	weft::channel<token> chan;
	int ends[2];

	OK(pipe(ends));
	auto done = weft::spawn(await_each_kind(chan, ends[0]), { .name = "each kind" });

	chan.send(token(300));
	EQ(chan.recv()->number, 100320);
	put(ends[1], 1);
	EQ(done.get().number, 100321);
	THROWS(weft::spawn(fail_later()).get(), -1);
	EQ(token::alive, 0);
}

static weft::task<> send_in_time(weft::channel<token> &chan, token &kept)
{
	const weft::context_scope scope(weft::context::current().child(1ms));

	co_await chan.async_send(std::move(kept));
}

static void a_cancelled_coroutine_unwinds_and_keeps_its_value()
{
	weft::channel<token> chan;
	token kept(4);

	THROWS(weft::spawn(send_in_time(chan, kept)).get(), ECANCELED);
	EQ(kept.number, 4);
	EQ(token::alive, 1);
}

RUN_CASES(CASE(deadlines_take_any_span_or_time), CASE(a_future_gives_a_value_or_an_exception_once),
	  CASE(a_future_waits_for_its_task_even_when_cancelled),
	  CASE(detached_work_keeps_its_captures), CASE(a_promise_is_kept_or_broken),
	  CASE(a_channel_moves_an_element_only_if_it_takes_it), CASE(a_channel_is_a_range),
	  CASE(select_gives_the_index_and_the_result), CASE(a_group_carries_the_first_exception),
	  CASE(a_group_ends_all_that_it_was_given), CASE(stop_tokens_go_both_ways),
	  CASE(a_context_carries_typed_values), CASE(a_generator_is_a_range_that_unwinds),
	  CASE(a_coroutine_awaits_each_kind_of_thing),
	  CASE(a_cancelled_coroutine_unwinds_and_keeps_its_value))
