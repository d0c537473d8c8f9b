/* A group runs two tasks at a time. The first exception cancels the rest, and reaches the waiter.
 */
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>
#include <weft/weft.hpp>

using namespace std::chrono_literals;

static std::string fetch(const std::string &name)
{
	if (name == "missing")
		throw std::runtime_error("there is no page called " + name);
	weft::this_task::sleep_for(name == "slow" ? 1h : 1ms);
	return "<" + name + ">";
}

static std::vector<std::string> fetch_all(const std::vector<std::string> &names)
{
	std::vector<std::string> pages(names.size());
	weft::group group(2);

	for (size_t i = 0; i < names.size(); i++)
		group.spawn([&, i] { pages[i] = fetch(names[i]); }, { .park_at_limit = true });
	group.wait();
	return pages;
}

int main()
{
	for (const std::string &page : fetch_all({ "home", "news", "help", "about" }))
		std::puts(page.c_str());
	try {
		fetch_all({ "slow", "home", "missing", "slow" });
	} catch (const std::runtime_error &error) {
		std::puts(error.what());
	}
}
