/* A fixed set of workers takes jobs from one channel, and answers on another. */
#include <cstdio>
#include <string>
#include <weft/weft.hpp>

int main()
{
	weft::channel<std::string> jobs;
	weft::channel<size_t> lengths;
	auto counter = weft::spawn([&] {
		size_t total = 0;

		for (size_t length : lengths)
			total += length;
		return total;
	});
	weft::group workers;

	for (int i = 0; i < 4; i++)
		workers.spawn([&] {
			for (const std::string &job : jobs)
				lengths.send(job.size());
		});
	for (size_t length = 1; length <= 100; length++)
		jobs.send(std::string(length, 'x'));
	jobs.close();
	workers.wait();
	lengths.close();
	std::printf("the jobs add up to %zu\n", counter.get());
}
