/* future.hpp - a value or an exception that comes later.
 * The outcome lies beside the C future, which only tells when it is there. */
#ifndef WEFT_FUTURE_HPP
#define WEFT_FUTURE_HPP

#include <atomic>
#include <exception>
#include <future>
#include <optional>

#include <weft/context.hpp>

namespace weft
{

template <class T> class future;

namespace detail
{

template <class T> struct outcome {
	static_assert(!std::is_reference_v<T>, "use a pointer, or std::reference_wrapper");

	template <class F> void capture(F &&function) noexcept
	{
		try {
			value.emplace(call_for_value(std::forward<F>(function)));
		} catch (...) {
			error = std::current_exception();
		}
	}

	T take()
	{
		if (error)
			std::rethrow_exception(std::exchange(error, nullptr));
		if constexpr (!std::is_void_v<T>)
			return std::move(*value);
	}

	std::optional<storable<T>> value;
	std::exception_ptr error;
};

/* Its two owners are the future and whoever settles that. */
template <class T> struct shared_outcome : outcome<T> {
	virtual ~shared_outcome() = default;

	static void release(shared_outcome *shared) noexcept
	{
		if (shared->has_lost_owner.exchange(true, std::memory_order_acq_rel))
			delete shared;
	}

	std::atomic<bool> has_lost_owner = false;
};

template <class T> using outcome_owner = handle<shared_outcome<T>, shared_outcome<T>::release>;

template <class T> class [[nodiscard]] get_operation : public operation
{
      public:
	explicit get_operation(future<T> &awaited) : source(&awaited)
	{
	}

	weft_case make_case() const
	{
		return weft_case_await(source->checked_handle(), nullptr);
	}

	T finish(int result) const
	{
		check(result, "weft::future::get");
		source->handle.reset();
		return outcome_owner<T>(std::move(source->shared))->take();
	}

      private:
	future<T> *source;
};

} // namespace detail

/* Like that of std::async, the future of a task waits for the task when it is destroyed. */
template <class T = void> class [[nodiscard]] future
{
      public:
	future() noexcept = default;
	future(future &&) noexcept = default;

	/* For spawn() and promise. */
	future(weft_future *native, detail::shared_outcome<T> *outcome, bool of_task) noexcept
	    : handle(native), shared(outcome), joins(of_task)
	{
	}

	future &operator=(future other) noexcept
	{
		handle.swap(other.handle);
		shared.swap(other.shared);
		std::swap(joins, other.joins);
		return *this;
	}

	~future()
	{
		if (!joins || !valid() || is_ready())
			return;
		const context_scope shield(std::nostopstate);

		weft_await(native_handle(), nullptr, WEFT_FOREVER);
	}

	bool valid() const noexcept
	{
		return handle != nullptr;
	}

	bool is_ready() const noexcept
	{
		return weft_future_is_settled(native_handle());
	}

	/* Gives the value or throws the exception, once. After a wait that fails it is still valid.
	 */
	T get(deadline limit = {})
	{
		return async_get().finish(await(limit));
	}

	void wait(deadline limit = {}) const
	{
		detail::check(await(limit), "weft::future::wait");
	}

	std::future_status wait_until(deadline limit) const
	{
		return detail::check_unless(await(limit), -ETIMEDOUT, "weft::future::wait") ?
			       std::future_status::ready :
			       std::future_status::timeout;
	}

	std::future_status wait_for(deadline limit) const
	{
		return wait_until(limit);
	}

	detail::get_operation<T> async_get()
	{
		return detail::get_operation<T>(*this);
	}

	/* Lets the task run on, and drops its outcome. */
	void detach() noexcept
	{
		handle.reset();
		shared.reset();
	}

	weft_future *native_handle() const noexcept
	{
		return handle.get();
	}

      private:
	friend detail::get_operation<T>;

	weft_future *checked_handle() const
	{
		if (!valid())
			throw std::future_error(std::future_errc::no_state);
		return native_handle();
	}

	int await(deadline limit) const
	{
		return weft_await(checked_handle(), nullptr, limit.native_handle());
	}

	detail::handle<weft_future, weft_future_free> handle;
	detail::outcome_owner<T> shared;
	bool joins = false;
};

template <class T = void> class promise
{
      public:
	promise()
	{
		auto outcome = std::make_unique<detail::shared_outcome<T>>();
		weft_future *native = nullptr;

		detail::check(weft_promise_new(&handle, &native), "weft::promise");
		shared.reset(outcome.get());
		unretrieved = future<T>(native, outcome.release(), false);
	}

	promise(promise &&other) noexcept
	    : handle(std::exchange(other.handle, nullptr)), shared(std::move(other.shared)),
	      unretrieved(std::move(other.unretrieved))
	{
	}

	promise &operator=(promise other) noexcept
	{
		std::swap(handle, other.handle);
		shared.swap(other.shared);
		std::swap(unretrieved, other.unretrieved);
		return *this;
	}

	~promise()
	{
		if (handle)
			set_exception(std::make_exception_ptr(
				std::future_error(std::future_errc::broken_promise)));
	}

	future<T> get_future()
	{
		if (!unretrieved.valid())
			throw std::future_error(std::future_errc::future_already_retrieved);
		return std::move(unretrieved);
	}

	void set_value(detail::storable<T> value)
	{
		unsettled().value.emplace(std::move(value));
		settle();
	}

	void set_value() requires std::is_void_v<T>
	{
		set_value(std::monostate());
	}

	void set_exception(std::exception_ptr error)
	{
		unsettled().error = std::move(error);
		settle();
	}

      private:
	detail::outcome<T> &unsettled() const
	{
		if (!handle)
			throw std::future_error(std::future_errc::promise_already_satisfied);
		return *shared;
	}

	/* The waiter may destroy this promise as soon as it wakes. */
	void settle() noexcept
	{
		shared.reset();
		weft_promise_resolve(std::exchange(handle, nullptr), nullptr);
	}

	weft_promise *handle = nullptr;
	detail::outcome_owner<T> shared;
	future<T> unretrieved;
};

} // namespace weft

#endif
