/* coro.hpp - C++ coroutines. A chain of them, each awaiting the next, is one coroutine of the C
 * API.
 *
 * An await only notes what it asks for. The wait begins once the chain is off the stack, so nothing
 * can resume it too early. One coroutine passes control to another by way of a loop, since without
 * optimization g++ makes symmetric transfer a call, and the stack would grow. */
#ifndef WEFT_CORO_HPP
#define WEFT_CORO_HPP

#include <coroutine>

#include <weft/select.hpp>
#include <weft/task.hpp>

namespace weft
{
namespace detail
{

struct chain {
	weft_coro *coro = nullptr;
	std::coroutine_handle<> next;	 /* runs at once */
	std::coroutine_handle<> waiting; /* runs when its wait is over */
};

/* `Wait` is an operation or a selection. */
template <class Wait> class wait_awaiter : public std::suspend_always
{
      public:
	wait_awaiter(Wait &&given, chain &of, int at_line)
	    : wait(std::move(given)), links(of), line(at_line)
	{
	}

	void await_suspend(std::coroutine_handle<> self)
	{
		if constexpr (is_operation<Wait>)
			weft_coro_await(links.coro, line, wait.make_case(), wait.due());
		else
			weft_coro_select(links.coro, line, wait.make_cases(), wait.count,
					 wait.due());
		links.waiting = self;
	}

	auto await_resume()
	{
		return wait.finish(weft_coro_result(links.coro));
	}

      private:
	Wait wait;
	chain &links;
	int line;
};

template <class T> struct task_promise;

template <class T> class task_awaiter : public std::suspend_always
{
      public:
	task_awaiter(task<T> &&given, chain &of) : callee(std::move(given)), links(of)
	{
	}

	void await_suspend(std::coroutine_handle<> self)
	{
		links.next = callee.link(links, self);
	}

	T await_resume()
	{
		return callee.handle.promise().take();
	}

      private:
	task<T> callee;
	chain &links;
};

/* Only weft's own waits can be awaited: nothing else could wake the C coroutine. */
class promise_base
{
      public:
	std::suspend_always initial_suspend() const noexcept
	{
		return {};
	}

	std::suspend_always final_suspend() const noexcept
	{
		links->next = caller;
		return {};
	}

	template <is_operation Operation>
	wait_awaiter<Operation> await_transform(Operation wait, int line = __builtin_LINE())
	{
		return { std::move(wait), *links, line };
	}

	template <class... Operations>
	wait_awaiter<selection<Operations...>> await_transform(selection<Operations...> &&wait,
							       int line = __builtin_LINE())
	{
		return { std::move(wait), *links, line };
	}

	template <class T>
	wait_awaiter<get_operation<T>> await_transform(future<T> &awaited,
						       int line = __builtin_LINE())
	{
		return { awaited.async_get(), *links, line };
	}

	template <class T>
	wait_awaiter<get_operation<T>> await_transform(future<T> &&awaited,
						       int line = __builtin_LINE())
	{
		return { awaited.async_get(), *links, line };
	}

	template <class T> task_awaiter<T> await_transform(task<T> &&callee)
	{
		return { std::move(callee), *links };
	}

	chain *links = nullptr;
	std::coroutine_handle<> caller;
};

template <class T> struct returning : outcome<T> {
	template <class Value = T> void return_value(Value &&given)
	{
		static_assert(std::is_convertible_v<Value, T>);
		this->value.emplace(std::forward<Value>(given));
	}
};

template <> struct returning<void> : outcome<void> {
	void return_void() const noexcept
	{
	}
};

template <class T> struct task_promise : promise_base, returning<T> {
	task<T> get_return_object() noexcept
	{
		return task<T>(std::coroutine_handle<task_promise>::from_promise(*this));
	}

	void unhandled_exception() noexcept
	{
		this->error = std::current_exception();
	}
};

template <class T> struct root_frame;

} // namespace detail

/* A coroutine. It runs nothing until it is awaited or spawned. */
template <class T = void> class [[nodiscard]] task
{
      public:
	using promise_type = detail::task_promise<T>;

	task(task &&other) noexcept : handle(std::exchange(other.handle, nullptr))
	{
	}

	task &operator=(task other) noexcept
	{
		std::swap(handle, other.handle);
		return *this;
	}

	~task()
	{
		if (handle)
			handle.destroy();
	}

      private:
	friend promise_type;
	friend detail::task_awaiter<T>;
	friend detail::root_frame<T>;

	explicit task(std::coroutine_handle<promise_type> made) noexcept : handle(made)
	{
	}

	std::coroutine_handle<promise_type> checked_handle() const
	{
		if (!handle)
			throw std::future_error(std::future_errc::no_state);
		return handle;
	}

	std::coroutine_handle<> link(detail::chain &links, std::coroutine_handle<> caller) const
	{
		promise_type &promise = checked_handle().promise();

		promise.links = &links;
		promise.caller = caller;
		return handle;
	}

	std::coroutine_handle<promise_type> handle;
};

namespace detail
{

/* The frame of the C coroutine, which copies its bytes. */
template <class T> struct root_frame {
	chain links;
	std::coroutine_handle<task_promise<T>> root;
	shared_outcome<T> *shared; /* null if it is detached */

	static void start(weft_future **handle, task<T> &body, shared_outcome<T> *outcome,
			  const options &given)
	{
		const root_frame frame{ { nullptr, {}, body.checked_handle() },
					body.handle,
					outcome };

		start_with(given, "weft::spawn", [&](const weft_options *native) {
			return weft_coro_spawn_with(handle, step, &frame, sizeof(frame), native);
		});
		body.handle = nullptr;
	}

	static int step(weft_coro *coro, void *frame) noexcept
	{
		auto &self = *static_cast<root_frame *>(frame);

		self.links.coro = coro;
		self.root.promise().links = &self.links;
		for (auto due = std::exchange(self.links.waiting, nullptr); due;
		     due = std::exchange(self.links.next, nullptr))
			due.resume();
		if (!self.links.waiting)
			self.finish();
		return 0;
	}

	void finish()
	{
		const outcome_owner<T> owned(shared);
		const task<T> body(root);

		if (shared)
			shared->capture([this] { return root.promise().take(); });
		else
			root.promise().take();
	}
};

template <class F>
concept is_coroutine_function = is_function<F> && is_task<result_of<F>>;

/* A lambda's captures are not in its coroutine's frame, so this one's keeps them. */
template <class F> result_of<F> keep_and_call(F function)
{
	co_return co_await detail::call(function);
}

} // namespace detail

template <class T> future<T> spawn(task<T> body, const options &given = {})
{
	auto outcome = std::make_unique<detail::shared_outcome<T>>();
	weft_future *handle = nullptr;

	detail::root_frame<T>::start(&handle, body, outcome.get(), given);
	return { handle, outcome.release(), true };
}

template <class T> void spawn_detached(task<T> body, const options &given = {})
{
	detail::root_frame<T>::start(nullptr, body, nullptr, given);
}

template <detail::is_coroutine_function F> auto spawn(F function, const options &given = {})
{
	return weft::spawn(detail::keep_and_call(std::move(function)), given);
}

template <detail::is_coroutine_function F>
void spawn_detached(F function, const options &given = {})
{
	weft::spawn_detached(detail::keep_and_call(std::move(function)), given);
}

} // namespace weft

#endif
