/* select.hpp - waits for the first of several operations. */
#ifndef WEFT_SELECT_HPP
#define WEFT_SELECT_HPP

#include <algorithm>
#include <tuple>

#include <weft/base.hpp>

namespace weft
{
namespace detail
{

/* It has no case: its time is the deadline of the wait. */
class [[nodiscard]] time_operation : public operation
{
      public:
	explicit constexpr time_operation(deadline time) noexcept : at(time.native_handle())
	{
	}

	constexpr int64_t due() const noexcept
	{
		return at;
	}

	weft_case make_case() const noexcept
	{
		return {};
	}

	void finish(int result) const
	{
		check_unless(result, -ETIMEDOUT, "weft::after");
	}

      private:
	int64_t at;
};

template <class... Operations> class [[nodiscard]] selection
{
	static_assert(sizeof...(Operations) > 0 && sizeof...(Operations) <= WEFT_SELECT_MAX);

      public:
	using result_type =
		std::variant<storable<decltype(std::declval<Operations>().finish(0))>...>;

	static constexpr size_t count = sizeof...(Operations);

	explicit selection(Operations &&...each) : operations(std::move(each)...)
	{
	}

	selection(selection &&other) : operations(std::move(other.operations))
	{
	}

	weft_case *make_cases()
	{
		weft_case *next = cases;

		std::apply([&](auto &...each) { ((*next++ = each.make_case()), ...); }, operations);
		return cases;
	}

	int64_t due() const noexcept
	{
		return std::apply([](auto &...each) { return std::min({ each.due()... }); },
				  operations);
	}

	/* Takes what weft_select() has returned. */
	template <size_t Index = 0> result_type finish(int chosen)
	{
		if constexpr (Index == count) {
			fail(chosen, "weft::select");
		} else {
			auto &candidate = std::get<Index>(operations);
			const bool timed_out = chosen == -ETIMEDOUT && candidate.due() == due();

			if (chosen != static_cast<int>(Index) && !timed_out)
				return finish<Index + 1>(chosen);
			return result_type(std::in_place_index<Index>, call_for_value([&] {
						   return candidate.finish(
							   timed_out ? chosen :
								       cases[Index].result);
					   }));
		}
	}

      private:
	std::tuple<Operations...> operations;
	weft_case cases[count];
};

} // namespace detail

/* Ready when the time has come, if nothing else is. With co_await it is a sleep. */
inline detail::time_operation after(deadline time) noexcept
{
	return detail::time_operation(time);
}

/* The default case of a select. */
inline constexpr detail::time_operation otherwise{ deadline::no_wait() };

/* Ready as poll sees it, which includes errors and hang-ups. */
inline detail::plain_operation readable(int fd) noexcept
{
	return { weft_case_readable(fd), "weft::readable" };
}

inline detail::plain_operation writable(int fd) noexcept
{
	return { weft_case_writable(fd), "weft::writable" };
}

/* Like select(), for co_await. */
template <detail::is_operation... Operations>
detail::selection<Operations...> async_select(Operations... operations)
{
	return detail::selection<Operations...>(std::move(operations)...);
}

/* Carries out one operation that is ready. The variant has its index and its result. */
template <detail::is_operation... Operations> auto select(Operations... operations)
{
	detail::selection<Operations...> all(std::move(operations)...);

	return all.finish(weft_select(all.make_cases(), all.count, all.due()));
}

} // namespace weft

#endif
