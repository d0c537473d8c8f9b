/* group.hpp - groups, which own their tasks and carry an exception to the waiter, and wait groups.
 */
#ifndef WEFT_GROUP_HPP
#define WEFT_GROUP_HPP

#include <list>
#include <mutex>

#include <weft/coro.hpp>

namespace weft
{

/* The first exception cancels the other tasks. Destroying the group cancels and awaits them. */
class group
{
      public:
	/* At most `limit` tasks run at once; 0 is no limit. The caller's context cancels the group.
	 */
	explicit group(size_t limit = 0)
	    : handle(detail::make("weft::group", weft_group_new, limit))
	{
	}

	/* The handle stays set meanwhile, for tasks that still spawn. */
	~group()
	{
		weft_group_free(handle);
	}

	template <detail::is_function F> void spawn(F function, const options &given = {})
	{
		static_assert(detail::is_task<detail::result_of<F>> ||
				      std::is_void_v<detail::result_of<F>>,
			      "a group's task reports an error by throwing, and gives no value");
		job *added = add(std::make_unique<job_of<F>>(std::move(function)));

		try {
			detail::start_with(
				given, "weft::group::spawn", [&](const weft_options *native) {
					return weft_group_spawn(handle, run, added, native);
				});
		} catch (...) {
			take(added);
			throw;
		}
	}

	/* Waits for every task, and throws the first one's exception. */
	void wait(deadline limit = {})
	{
		finish(weft_group_wait(handle, limit.native_handle()));
	}

	class [[nodiscard]] wait_operation : public detail::operation
	{
	      public:
		explicit wait_operation(group &awaited) noexcept : source(&awaited)
		{
		}

		weft_case make_case() const noexcept
		{
			return weft_case_group(source->handle);
		}

		void finish(int result) const
		{
			source->finish(result);
		}

	      private:
		group *source;
	};

	wait_operation async_wait() noexcept
	{
		return wait_operation(*this);
	}

	/* The first so far, or null. */
	std::exception_ptr exception() const
	{
		const std::lock_guard guard(error_lock);

		return error;
	}

	context get_context() const noexcept
	{
		return context::from_native(weft_group_context(handle));
	}

	void request_stop() noexcept
	{
		weft_context_cancel(weft_group_context(handle), 0);
	}

	weft_group *native_handle() const noexcept
	{
		return handle;
	}

      private:
	static constexpr int has_thrown = 1;

	/* The group holds it until it starts, since the C API drops a task that cannot. */
	struct job {
		virtual ~job() = default;
		virtual void call() = 0;

		group *owner = nullptr;
		std::list<std::unique_ptr<job>>::iterator place;
	};

	template <class F> struct job_of final : job {
		explicit job_of(F &&given) : function(std::move(given))
		{
		}

		void call() override
		{
			if constexpr (detail::is_task<detail::result_of<F>>) {
				auto done = weft::spawn(detail::call(function),
							{ .inherit_context = true });
				const context_scope shield(std::nostopstate);

				done.get();
			} else {
				detail::call(function);
			}
		}

		F function;
	};

	job *add(std::unique_ptr<job> made)
	{
		const std::lock_guard guard(jobs_lock);
		job *added = made.get();

		added->owner = this;
		added->place = unstarted.insert(unstarted.end(), std::move(made));
		return added;
	}

	std::unique_ptr<job> take(job *listed) noexcept
	{
		const std::lock_guard guard(jobs_lock);
		auto taken = std::move(*listed->place);

		unstarted.erase(listed->place);
		return taken;
	}

	static int run(void *argument) noexcept
	{
		group &self = *static_cast<job *>(argument)->owner;

		try {
			self.take(static_cast<job *>(argument))->call();
			return 0;
		} catch (...) {
			const std::lock_guard guard(self.error_lock);

			if (!self.error)
				self.error = std::current_exception();
			return has_thrown;
		}
	}

	void finish(int result) const
	{
		if (detail::check(result, "weft::group::wait") == has_thrown)
			std::rethrow_exception(exception());
	}

	mutable std::mutex jobs_lock, error_lock;
	std::list<std::unique_ptr<job>> unstarted;
	std::exception_ptr error;
	weft_group *handle;
};

class wait_group
{
      public:
	explicit wait_group(size_t count = 0)
	    : handle(detail::make("weft::wait_group", weft_waitgroup_new))
	{
		add(count);
	}

	void add(size_t count = 1)
	{
		detail::check(weft_waitgroup_add(native_handle(), count), "weft::wait_group::add");
	}

	void count_down()
	{
		detail::check(weft_waitgroup_done(native_handle()), "weft::wait_group::count_down");
	}

	void wait(deadline limit = {})
	{
		detail::check(weft_waitgroup_wait(native_handle(), limit.native_handle()),
			      "weft::wait_group::wait");
	}

	bool try_wait() noexcept
	{
		return !weft_waitgroup_wait(native_handle(), WEFT_NO_WAIT);
	}

	detail::plain_operation async_wait() noexcept
	{
		return { weft_case_waitgroup(native_handle()), "weft::wait_group::wait" };
	}

	weft_waitgroup *native_handle() const noexcept
	{
		return handle.get();
	}

      private:
	detail::handle<weft_waitgroup, weft_waitgroup_free> handle;
};

} // namespace weft

#endif
