/* chan.hpp - typed channels and semaphores.
 * The C channel copies bytes, so an element that cannot be copied so travels as a pointer. */
#ifndef WEFT_CHAN_HPP
#define WEFT_CHAN_HPP

#include <bit>
#include <iterator>
#include <optional>

#include <weft/base.hpp>

namespace weft
{
namespace detail
{

template <class T> inline constexpr bool is_boxed = !std::is_trivially_copyable_v<T>;

template <class T> inline constexpr size_t element_size = is_boxed<T> ? sizeof(void *) : sizeof(T);

/* `Source` is T, which is moved from, or const T. */
template <class T, class Source> class [[nodiscard]] send_operation : public operation
{
      public:
	send_operation(weft_chan *to, Source &from) noexcept
	    : chan(to), source(std::addressof(from))
	{
	}

	send_operation(send_operation &&other) noexcept
	    : chan(other.chan), source(other.source), box(std::exchange(other.box, nullptr))
	{
	}

	/* A value that was not sent goes back. */
	~send_operation()
	{
		if constexpr (is_boxed<T>) {
			if constexpr (std::is_nothrow_assignable_v<Source &, T>)
				if (box)
					*source = std::move(*box);
			delete box;
		}
	}

	const void *element()
	{
		if constexpr (is_boxed<T>)
			return &(box = new T(std::move(*source)));
		else
			return source;
	}

	weft_case make_case()
	{
		return weft_case_send(chan, element());
	}

	bool finish(int result)
	{
		if (!result)
			box = nullptr;
		return check_unless(result, -EPIPE, "weft::channel::send");
	}

      private:
	weft_chan *chan;
	Source *source;
	T *box = nullptr;
};

template <class T> class [[nodiscard]] recv_operation : public operation
{
      public:
	explicit recv_operation(weft_chan *from) noexcept : chan(from)
	{
	}

	recv_operation(recv_operation &&other) noexcept : chan(other.chan)
	{
	}

	void *element() noexcept
	{
		return &received;
	}

	weft_case make_case() noexcept
	{
		return weft_case_recv(chan, element());
	}

	std::optional<T> finish(int result)
	{
		if (!check_unless(result, -EPIPE, "weft::channel::recv"))
			return std::nullopt;
		if constexpr (is_boxed<T>)
			return std::optional<T>(
				std::in_place,
				std::move(*std::unique_ptr<T>(std::bit_cast<T *>(received))));
		else
			return std::optional<T>(std::in_place, std::bit_cast<T>(received));
	}

      private:
	weft_chan *chan;
	struct {
		unsigned char bytes[element_size<T>];
	} received;
};

template <class T> void free_channel(weft_chan *chan) noexcept
{
	if constexpr (is_boxed<T>)
		for (T *box; !weft_chan_recv(chan, &box, WEFT_NO_WAIT);)
			delete box;
	weft_chan_free(chan);
}

} // namespace detail

template <class T> class channel
{
	static_assert(std::is_object_v<T> && std::is_move_constructible_v<T> &&
		      !std::is_const_v<T>);

      public:
	using value_type = T;

	/* With a capacity of 0, a send returns once its value has been received. */
	explicit channel(size_t capacity = 0)
	    : handle(detail::make("weft::channel", weft_chan_new, detail::element_size<T>,
				  capacity))
	{
	}

	/* False if the channel is closed. */
	bool send(T &&value, deadline limit = {})
	{
		return send_by(async_send(std::move(value)), limit);
	}

	bool send(const T &value, deadline limit = {})
	{
		return send_by(async_send(value), limit);
	}

	/* False if it is closed, or the call would have to wait. */
	bool try_send(T &&value)
	{
		return try_send_by(async_send(std::move(value)));
	}

	bool try_send(const T &value)
	{
		return try_send_by(async_send(value));
	}

	/* Nothing if the channel is closed and drained. */
	std::optional<T> recv(deadline limit = {})
	{
		auto receive = async_recv();

		return receive.finish(
			weft_chan_recv(native_handle(), receive.element(), limit.native_handle()));
	}

	/* Nothing also if the call would have to wait. */
	std::optional<T> try_recv()
	{
		auto receive = async_recv();
		const int result = weft_chan_recv(native_handle(), receive.element(), WEFT_NO_WAIT);

		return receive.finish(result == -ETIMEDOUT ? -EPIPE : result);
	}

	detail::send_operation<T, T> async_send(T &&value) noexcept
	{
		return { native_handle(), value };
	}

	detail::send_operation<T, const T> async_send(const T &value) noexcept
	{
		return { native_handle(), value };
	}

	detail::recv_operation<T> async_recv() noexcept
	{
		return detail::recv_operation<T>(native_handle());
	}

	/* False if it was closed already. */
	bool close() noexcept
	{
		return !weft_chan_close(native_handle());
	}

	size_t size() const noexcept
	{
		return weft_chan_length(native_handle());
	}

	class iterator
	{
	      public:
		using value_type = T;
		using difference_type = std::ptrdiff_t;

		explicit iterator(channel &from) : source(&from), value(from.recv())
		{
		}

		iterator(iterator &&) = default;

		iterator &operator=(iterator &&other)
		{
			source = other.source;
			hold(std::move(other.value));
			return *this;
		}

		T &operator*() const noexcept
		{
			return *value;
		}

		iterator &operator++()
		{
			value.reset();
			hold(source->recv());
			return *this;
		}

		void operator++(int)
		{
			++*this;
		}

		bool operator==(std::default_sentinel_t) const noexcept
		{
			return !value;
		}

	      private:
		/* T need not be assignable. */
		void hold(std::optional<T> next)
		{
			value.reset();
			if (next)
				value.emplace(std::move(*next));
		}

		channel *source;
		mutable std::optional<T> value;
	};

	/* As a range, it receives until the channel is closed and drained. */
	iterator begin()
	{
		return iterator(*this);
	}

	std::default_sentinel_t end() const noexcept
	{
		return {};
	}

	weft_chan *native_handle() const noexcept
	{
		return handle.get();
	}

      private:
	template <class Send> bool send_by(Send &&sending, deadline limit)
	{
		return sending.finish(
			weft_chan_send(native_handle(), sending.element(), limit.native_handle()));
	}

	template <class Send> bool try_send_by(Send &&sending)
	{
		const int result = weft_chan_send(native_handle(), sending.element(), WEFT_NO_WAIT);

		return result != -ETIMEDOUT && sending.finish(result);
	}

	detail::handle<weft_chan, detail::free_channel<T>> handle;
};

class counting_semaphore
{
      public:
	explicit counting_semaphore(size_t permits)
	    : handle(detail::make("weft::counting_semaphore", weft_sem_new, permits))
	{
	}

	void acquire(deadline limit = {})
	{
		detail::check(weft_sem_acquire(native_handle(), limit.native_handle()), acquiring);
	}

	bool try_acquire() noexcept
	{
		return !weft_sem_acquire(native_handle(), WEFT_NO_WAIT);
	}

	bool try_acquire_until(deadline limit)
	{
		return detail::check_unless(
			weft_sem_acquire(native_handle(), limit.native_handle()), -ETIMEDOUT,
			acquiring);
	}

	bool try_acquire_for(deadline limit)
	{
		return try_acquire_until(limit);
	}

	detail::plain_operation async_acquire() noexcept
	{
		return { weft_case_acquire(native_handle()), acquiring };
	}

	void release(size_t permits = 1)
	{
		for (weft_sem *sem = native_handle(); permits; permits--)
			detail::check(weft_sem_release(sem), "weft::counting_semaphore::release");
	}

	weft_sem *native_handle() const noexcept
	{
		return handle.get();
	}

      private:
	static constexpr const char *acquiring = "weft::counting_semaphore::acquire";

	detail::handle<weft_sem, weft_sem_free> handle;
};

} // namespace weft

/* size() counts what is buffered, not what the range will give. */
template <class T> inline constexpr bool std::ranges::disable_sized_range<weft::channel<T>> = true;

#endif
