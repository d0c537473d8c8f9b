/* libgomp makes its futex calls inline, and spins before it sleeps. */
#include <omp.h>
#include <stdio.h>

enum { THREADS = 64, PHASES = 100 };

static int count_primes(int limit)
{
	int primes = 0;

#pragma omp parallel for schedule(dynamic, 100) reduction(+ : primes)
	for (int number = 2; number < limit; number++) {
		int divisor = 2;

		while (divisor * divisor <= number && number % divisor)
			divisor++;
		primes += divisor * divisor > number;
	}
	return primes;
}

static int fibonacci(int index)
{
	int previous = 0, earlier = 0;

	if (index < 2)
		return index;
#pragma omp task shared(previous)
	previous = fibonacci(index - 1);
#pragma omp task shared(earlier)
	earlier = fibonacci(index - 2);
#pragma omp taskwait
	return previous + earlier;
}

/* Counts the times that a thread saw its neighbour in the same phase. */
static int count_phases(void)
{
	int phases[THREADS], agreed = 0;

#pragma omp parallel reduction(+ : agreed)
	for (int phase = 0; phase < PHASES; phase++) {
		phases[omp_get_thread_num()] = phase;
#pragma omp barrier
		agreed += phases[(omp_get_thread_num() + 1) % THREADS] == phase;
#pragma omp barrier
	}
	return agreed;
}

int main(void)
{
	omp_set_num_threads(THREADS);
	printf("primes %d\n", count_primes(200000));
#pragma omp parallel
#pragma omp single
	printf("fibonacci %d\n", fibonacci(22));
	printf("phases %d\n", count_phases());
}
