/* A thread that blocks while unwinding, or inside a catch block, keeps its own exception. */
#include "check.h"
#include <exception>

enum { THREADS = 16 };
static pthread_barrier_t everyone;
static bool destroyed[THREADS];

struct Error {
	long id;
	~Error()
	{
		destroyed[id] = true;
	}
};

struct BlocksWhileUnwinding {
	~BlocksWhileUnwinding()
	{
		pthread_barrier_wait(&everyone);
		EQ(std::uncaught_exceptions(), 1);
	}
};

static void *thrower(void *arg)
{
	long id = (long)arg;
	try {
		try {
			BlocksWhileUnwinding guard;
			throw Error{ id };
		} catch (const Error &) {
			pthread_barrier_wait(&everyone);
			sleep_ms(id * 7 % THREADS); /* leave in another order than we entered */
			EQ(std::uncaught_exceptions(), 0);
			EQ(destroyed[id], false);
			throw;
		}
	} catch (const Error &error) {
		EQ(error.id, id);
	}
	EQ(destroyed[id], true);
	EQ(std::current_exception() == nullptr, true);
	return arg;
}

int main()
{
	pthread_barrier_init(&everyone, nullptr, THREADS);
	run_threads(THREADS, thrower);
}
