/* context.hpp - cancellation, its bridges to std::stop_token, and the values that go with it. */
#ifndef WEFT_CONTEXT_HPP
#define WEFT_CONTEXT_HPP

#include <stop_token>

#include <weft/base.hpp>

namespace weft
{

/* Names a value of a context, by its own address. */
template <class T> class key
{
      public:
	constexpr key() noexcept = default;
	key(const key &) = delete;
	key &operator=(const key &) = delete;
};

namespace detail
{

/* A cause that is no errno, as that of a group whose task has thrown, counts as plain. */
inline std::error_code cause_of(weft_context *context) noexcept
{
	const int cause = weft_context_cause(context);

	if (!cause)
		return {};
	return { cause < 0 ? -cause : ECANCELED, std::generic_category() };
}

class [[nodiscard]] cancel_operation : public operation
{
      public:
	explicit cancel_operation(weft_context *awaited) noexcept : context(awaited)
	{
	}

	weft_case make_case() const noexcept
	{
		return weft_case_cancelled(context);
	}

	std::error_code finish(int result) const
	{
		if (!weft_context_cause(context))
			check(result, "weft::context::async_wait");
		return cause_of(context);
	}

      private:
	weft_context *context;
};

struct stop_state {
	weft_context *owner = nullptr;
	std::stop_source source;
};

/* One for the process, so that its libraries share a context's token. */
[[gnu::visibility("default")]] inline const char stop_key = 0;

struct canceller {
	weft_context *context;

	void operator()() const noexcept
	{
		weft_context_cancel(context, 0);
	}
};

} // namespace detail

/* Copies share one context, as those of a std::stop_source do. */
class context
{
      public:
	context() : context(nullptr, deadline())
	{
	}

	explicit context(deadline limit) : context(nullptr, limit)
	{
	}

	/* None at all: nothing cancels it, and it holds no value. */
	explicit context(std::nostopstate_t) noexcept
	{
	}

	/* It is cancelled when the token is stopped. */
	explicit context(std::stop_token token, deadline limit = {}) : context(limit)
	{
		own(std::make_unique<std::stop_callback<detail::canceller>>(
			std::move(token), detail::canceller{ native_handle() }));
	}

	context(const context &other) noexcept : handle(keep(other.native_handle()))
	{
	}

	context(context &&) noexcept = default;

	context &operator=(context other) noexcept
	{
		handle.swap(other.handle);
		return *this;
	}

	/* Shares a context of the C API's. */
	static context from_native(weft_context *native) noexcept
	{
		context shared(std::nostopstate);

		shared.handle.reset(keep(native));
		return shared;
	}

	static context current() noexcept
	{
		return from_native(weft_context_current());
	}

	[[nodiscard]] context child(deadline limit = {}) const
	{
		return context(native_handle(), limit);
	}

	explicit operator bool() const noexcept
	{
		return handle != nullptr;
	}

	void request_stop(std::errc cause = std::errc::operation_canceled) const noexcept
	{
		weft_context_cancel(native_handle(), -static_cast<int>(cause));
	}

	bool stop_requested() const noexcept
	{
		return weft_context_cause(native_handle()) != 0;
	}

	/* No error until it is cancelled. */
	std::error_code cause() const noexcept
	{
		return detail::cause_of(native_handle());
	}

	/* Gives the cause. */
	detail::cancel_operation async_wait() const noexcept
	{
		return detail::cancel_operation(native_handle());
	}

	std::stop_token get_token() const
	{
		if (!handle)
			return {};
		auto *state = static_cast<detail::stop_state *>(
			weft_context_get(native_handle(), &detail::stop_key));

		if (!state || state->owner != native_handle())
			state = add_stop_state();
		if (stop_requested()) /* whoever cancelled it may not have got to the hook */
			state->source.request_stop();
		return state->source.get_token();
	}

	/* False if this very context has a value under the key already. */
	template <class T> bool set(const key<T> &name, std::type_identity_t<T> value) const
	{
		auto boxed = std::make_unique<T>(std::move(value));

		return detail::check_unless(weft_context_set(native_handle(), &name, boxed.get(),
							     detail::destroy<T>),
					    -EEXIST, "weft::context::set") &&
		       boxed.release();
	}

	/* The nearest value from here upward, or null. It lasts as long as this context. */
	template <class T> const T *get(const key<T> &name) const noexcept
	{
		return static_cast<const T *>(weft_context_get(native_handle(), &name));
	}

	weft_context *native_handle() const noexcept
	{
		return handle.get();
	}

      private:
	context(weft_context *parent, deadline limit)
	    : handle(detail::make("weft::context", weft_context_new, parent, limit.native_handle()))
	{
	}

	static weft_context *keep(weft_context *native) noexcept
	{
		return native ? weft_context_keep(native) : nullptr;
	}

	/* Makes the object end with the context. */
	template <class T> T *own(std::unique_ptr<T> object) const
	{
		detail::check(weft_context_set(native_handle(), object.get(), object.get(),
					       detail::destroy<T>),
			      "weft::context");
		return object.release();
	}

	detail::stop_state *add_stop_state() const
	{
		auto *state = own(std::make_unique<detail::stop_state>());
		auto stop = [](void *stopped) {
			static_cast<detail::stop_state *>(stopped)->source.request_stop();
		};

		state->owner = native_handle();
		detail::check(weft_context_on_cancel(native_handle(), stop, state),
			      "weft::context::get_token");
		/* If another thread has been quicker, both states work. */
		weft_context_set(native_handle(), &detail::stop_key, state, nullptr);
		return state;
	}

	detail::handle<weft_context, weft_context_free> handle;
};

/* Makes a context the caller's, until the end of the scope. */
class [[nodiscard]] context_scope
{
      public:
	explicit context_scope(const context &entered)
	{
		detail::check(weft_context_enter(entered.native_handle()), "weft::context_scope");
	}

	/* Shields clean-up code. */
	explicit context_scope(std::nostopstate_t) noexcept
	{
		weft_context_enter(nullptr);
	}

	context_scope(const context_scope &) = delete;
	context_scope &operator=(const context_scope &) = delete;

	~context_scope()
	{
		weft_context_enter(earlier.native_handle());
	}

      private:
	context earlier = context::current();
};

} // namespace weft

#endif
