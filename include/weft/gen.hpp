/* gen.hpp - generators as ranges. Each has a stack, so it can yield from any depth of calls. */
#ifndef WEFT_GEN_HPP
#define WEFT_GEN_HPP

#include <exception>
#include <iterator>

#include <weft/base.hpp>

namespace weft
{

/* What a yield throws to unwind a generator that is destroyed half way. It is no std::exception. */
struct generator_abandoned {
};

template <class T> class generator
{
	struct state;

      public:
	class yielder
	{
	      public:
		explicit yielder(weft_gen *running) noexcept : gen(running)
		{
		}

		void operator()(T value) const
		{
			const int result = weft_gen_yield(gen, std::addressof(value));

			if (result == -ECANCELED)
				throw generator_abandoned();
			detail::check(result, "weft::generator::yielder");
		}

	      private:
		weft_gen *gen;
	};

	class iterator
	{
	      public:
		using value_type = T;
		using difference_type = std::ptrdiff_t;

		explicit iterator(state &of) noexcept : source(&of)
		{
		}

		T &operator*() const noexcept
		{
			return *static_cast<T *>(source->current);
		}

		iterator &operator++()
		{
			source->advance();
			return *this;
		}

		void operator++(int)
		{
			++*this;
		}

		bool operator==(std::default_sentinel_t) const noexcept
		{
			return !source->current;
		}

	      private:
		state *source;
	};

	/* Runs nothing yet. The function takes a yielder. */
	template <class F>
	requires std::is_invocable_v<F &, yielder &>
	explicit generator(F function, size_t stack_size = 0)
	    : body(std::make_unique<state_of<F>>(std::move(function)))
	{
		body->gen = detail::make("weft::generator", weft_gen_new, state_of<F>::run,
					 body.get(), stack_size);
	}

	/* Runs the function to its next yield. What leaves the function is thrown here, or by ++.
	 */
	iterator begin()
	{
		body->advance();
		return iterator(*body);
	}

	std::default_sentinel_t end() const noexcept
	{
		return {};
	}

      private:
	struct state {
		virtual ~state() = default;

		void advance()
		{
			if (detail::check_unless(weft_gen_next(gen, &current), -EPIPE,
						 "weft::generator"))
				return;
			current = nullptr;
			if (error)
				std::rethrow_exception(std::exchange(error, nullptr));
		}

		weft_gen *gen = nullptr;
		void *current = nullptr;
		std::exception_ptr error;
	};

	template <class F> struct state_of final : state {
		explicit state_of(F &&given) : function(std::move(given))
		{
		}

		/* Here, since the unwinding needs what the function has captured. */
		~state_of() override
		{
			weft_gen_free(this->gen);
		}

		static void run(weft_gen *running, void *argument) noexcept
		{
			auto &self = static_cast<state_of &>(*static_cast<state *>(argument));
			yielder yield(running);

			try {
				self.function(yield);
			} catch (...) {
				self.error = std::current_exception();
			}
		}

		F function;
	};

	std::unique_ptr<state> body;
};

} // namespace weft

#endif
