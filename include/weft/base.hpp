/* base.hpp - deadlines, errors, and what every wrapper shares. */
#ifndef WEFT_BASE_HPP
#define WEFT_BASE_HPP

#include <chrono>
#include <memory>
#include <system_error>
#include <type_traits>
#include <utility>
#include <variant>

#include <weft/weft.h>

namespace weft
{

/* False where tasks run on kernel threads. */
inline bool active() noexcept
{
	return weft_active();
}

/* A span from now, a time on any clock, or by default never. */
class deadline
{
      public:
	constexpr deadline() noexcept = default;

	template <class Rep, class Period>
	deadline(std::chrono::duration<Rep, Period> span) noexcept : at(from_now(span))
	{
	}

	template <class Clock, class Duration>
	deadline(std::chrono::time_point<Clock, Duration> time)
	{
		const exact since_epoch = time.time_since_epoch();

		if constexpr (std::is_same_v<Clock, std::chrono::steady_clock>)
			at = round_up(since_epoch);
		else
			at = from_now(since_epoch - exact(Clock::now().time_since_epoch()));
	}

	static constexpr deadline no_wait() noexcept
	{
		deadline past;

		past.at = WEFT_NO_WAIT;
		return past;
	}

	constexpr int64_t native_handle() const noexcept
	{
		return at;
	}

      private:
	/* Holds every count of nanoseconds, and hours::max() too. */
	using exact = std::chrono::duration<long double, std::nano>;

	static int64_t round_up(exact span) noexcept
	{
		if (!(span.count() > 0))
			return 0;
		if (span.count() >= static_cast<long double>(WEFT_FOREVER))
			return WEFT_FOREVER;
		return std::chrono::ceil<std::chrono::nanoseconds>(span).count();
	}

	static int64_t from_now(exact span) noexcept
	{
		return span.count() > 0 ? weft_after(round_up(span)) : WEFT_NO_WAIT;
	}

	int64_t at = WEFT_FOREVER;
};

namespace detail
{

[[noreturn, gnu::cold, gnu::noinline]] inline void fail(int error, const char *call)
{
	throw std::system_error(-error, std::generic_category(), call);
}

inline int check(int result, const char *call)
{
	if (result < 0)
		fail(result, call);
	return result;
}

/* False if the result is the error `usual`. */
inline bool check_unless(int result, int usual, const char *call)
{
	return result != usual && check(result, call) >= 0;
}

template <auto Free> struct freer {
	template <class T> void operator()(T *object) const noexcept
	{
		Free(object);
	}
};

template <class T, auto Free> using handle = std::unique_ptr<T, freer<Free>>;

template <class T, class... Parameters, class... Arguments>
T *make(const char *call, int (*function)(T **, Parameters...), Arguments... arguments)
{
	T *made = nullptr;

	check(function(&made, arguments...), call);
	return made;
}

template <class T> void destroy(void *object) noexcept
{
	delete static_cast<T *>(object);
}

template <class T> using storable = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

template <class F> storable<std::invoke_result_t<F>> call_for_value(F &&function)
{
	if constexpr (std::is_void_v<std::invoke_result_t<F>>)
		return std::forward<F>(function)(), std::monostate();
	else
		return std::forward<F>(function)();
}

/* An operation is a wait that has not begun, for select() or co_await. It has make_case(), to be
 * called once it will not move any more, and finish(result), if it is the one that took place. */
struct [[nodiscard]] operation {
	static constexpr int64_t due() noexcept
	{
		return WEFT_FOREVER;
	}
};

template <class T>
concept is_operation = std::is_base_of_v<operation, T>;

/* One that gives no value. */
class [[nodiscard]] plain_operation : public operation
{
      public:
	plain_operation(weft_case made, const char *name) noexcept : one(made), call(name)
	{
	}

	weft_case make_case() const noexcept
	{
		return one;
	}

	void finish(int result) const
	{
		check(result, call);
	}

      private:
	weft_case one;
	const char *call;
};

} // namespace detail
} // namespace weft

#endif
