/* timer.hpp - timers and tickers. */
#ifndef WEFT_TIMER_HPP
#define WEFT_TIMER_HPP

#include <weft/base.hpp>

namespace weft
{

class timer
{
      public:
	/* It ticks at `first` and, unless the period is zero, after each period from then on. */
	explicit timer(deadline first = {}, std::chrono::nanoseconds period = {})
	    : handle(detail::make("weft::timer", weft_timer_new, first.native_handle(),
				  period.count()))
	{
	}

	/* Drops a tick that nobody has taken. Without arguments it stops the timer. */
	void reset(deadline first = {}, std::chrono::nanoseconds period = {})
	{
		detail::check(
			weft_timer_reset(native_handle(), first.native_handle(), period.count()),
			"weft::timer::reset");
	}

	void wait(deadline limit = {})
	{
		detail::check(weft_timer_wait(native_handle(), limit.native_handle()),
			      "weft::timer::wait");
	}

	detail::plain_operation async_wait() noexcept
	{
		return { weft_case_timer(native_handle()), "weft::timer::wait" };
	}

	weft_timer *native_handle() const noexcept
	{
		return handle.get();
	}

      private:
	detail::handle<weft_timer, weft_timer_free> handle;
};

} // namespace weft

#endif
