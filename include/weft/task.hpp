/* task.hpp - functions as tasks. A function takes nothing, or a std::stop_token for its context. */
#ifndef WEFT_TASK_HPP
#define WEFT_TASK_HPP

#include <cstring>
#include <new>

#include <weft/future.hpp>

namespace weft
{

/* As struct weft_options. */
struct options {
	const char *name = nullptr;
	weft::context context{ std::nostopstate };
	bool inherit_context = false;
	bool park_at_limit = false;
	size_t stack_size = 0;
	int node = 0;
};

template <class T> class task;

namespace this_task
{

inline void yield() noexcept
{
	weft_yield();
}

inline void sleep_until(deadline time)
{
	detail::check(weft_sleep_until(time.native_handle()), "weft::this_task::sleep");
}

inline void sleep_for(deadline span)
{
	sleep_until(span);
}

inline std::stop_token get_stop_token()
{
	return context::current().get_token();
}

} // namespace this_task

namespace detail
{

/* Calls `start` with the C API's options, or with null, which is quicker, for the defaults. */
template <class Start> void start_with(const options &given, const char *call, Start start)
{
	const unsigned flags = (given.inherit_context ? WEFT_INHERIT_CONTEXT : 0) |
			       (given.park_at_limit ? WEFT_PARK_AT_LIMIT : 0);

	if (!given.name && !given.context && !flags && !given.stack_size && !given.node) {
		check(start(nullptr), call);
		return;
	}
	weft_options native;

	std::memset(&native, 0, sizeof(native));
	native.name = given.name;
	native.context = given.context.native_handle();
	native.stack_size = given.stack_size;
	native.node = given.node;
	native.flags = flags;
	check(start(&native), call);
}

template <class F>
concept is_function = std::is_invocable_v<F &> || std::is_invocable_v<F &, std::stop_token>;

template <is_function F> auto call(F &function)
{
	if constexpr (std::is_invocable_v<F &>)
		return function();
	else
		return function(this_task::get_stop_token());
}

template <class F> using result_of = decltype(detail::call(std::declval<F &>()));

template <class T> inline constexpr bool is_task = false;
template <class T> inline constexpr bool is_task<task<T>> = true;

template <class F>
concept is_plain_function = is_function<F> && !is_task<result_of<F>>;

/* The function, with all that it has captured, ends before its future is ready. */
template <class F> struct spawned final : shared_outcome<result_of<F>> {
	explicit spawned(F &&given) : function(std::move(given))
	{
	}

	static void *run(void *argument) noexcept
	{
		auto *self = static_cast<spawned *>(argument);

		self->capture([self] { return detail::call(*self->function); });
		self->function.reset();
		spawned::release(self);
		return nullptr;
	}

	std::optional<F> function;
};

template <class F>
future<result_of<F>> spawn_by(decltype(weft_spawn) *spawn, F &&function, const options &given)
{
	auto job = std::make_unique<spawned<F>>(std::move(function));
	weft_task *handle = nullptr;

	start_with(given, "weft::spawn", [&](const weft_options *native) {
		return spawn(&handle, spawned<F>::run, job.get(), native);
	});
	return { weft_task_future(handle), job.release(), true };
}

/* Such a function travels in the task's argument, and needs no memory of its own. */
template <class F>
inline constexpr bool fits_in_pointer = std::is_trivially_copyable_v<F> &&
					sizeof(F) <= sizeof(void *);

template <class F> void *run_detached(void *argument) noexcept
{
	if constexpr (fits_in_pointer<F>) {
		alignas(F) unsigned char bytes[sizeof(F)];

		std::memcpy(bytes, &argument, sizeof(F));
		detail::call(*std::launder(reinterpret_cast<F *>(bytes)));
	} else {
		detail::call(*std::unique_ptr<F>(static_cast<F *>(argument)));
	}
	return nullptr;
}

} // namespace detail

template <detail::is_plain_function F> auto spawn(F function, const options &given = {})
{
	return detail::spawn_by(weft_spawn, std::move(function), given);
}

/* On a kernel thread. */
template <detail::is_plain_function F> auto spawn_blocking(F function, const options &given = {})
{
	return detail::spawn_by(weft_spawn_blocking, std::move(function), given);
}

/* Nobody can wait for it. An exception that leaves it ends the program. */
template <detail::is_plain_function F> void spawn_detached(F function, const options &given = {})
{
	std::unique_ptr<F> boxed;
	void *argument = nullptr;

	if constexpr (!detail::fits_in_pointer<F>)
		argument = (boxed = std::make_unique<F>(std::move(function))).get();
	else if constexpr (!std::is_empty_v<F>)
		std::memcpy(&argument, &function, sizeof(F));
	detail::start_with(given, "weft::spawn_detached", [argument](const weft_options *native) {
		return weft_spawn(nullptr, detail::run_detached<F>, argument, native);
	});
	static_cast<void>(boxed.release());
}

} // namespace weft

#endif
