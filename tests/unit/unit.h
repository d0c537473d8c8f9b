/* unit.h - cmocka with the headers that it needs first, and helpers for every unit test. */
#pragma once

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* The same sequence on every run. */
static inline uint64_t next_random(uint64_t *seed)
{
	*seed ^= *seed << 13;
	*seed ^= *seed >> 7;
	return *seed ^= *seed << 17;
}

/* cmocka's assertions are for the main thread: `body` must leave its findings for it. */
static inline void start_threads(pthread_t *threads, long count, void *(*body)(void *index))
{
	for (long i = 0; i < count; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, body, (void *)i), 0);
}

static inline void join_threads(const pthread_t *threads, long count)
{
	for (long i = 0; i < count; i++)
		assert_int_equal(pthread_join(threads[i], NULL), 0);
}
