/* Asks a server for several pages at once, with a coroutine for each and one deadline for all.
 * Usage: http_fan_out HOST PORT MILLISECONDS PATH... */
#include <cstdio>
#include <netdb.h>
#include <string>
#include <sys/socket.h>
#include <unistd.h>
#include <vector>
#include <weft/weft.hpp>

/* False if the call has to wait. */
static bool went_ahead(long result, const char *call)
{
	if (result < 0 && errno != EAGAIN && errno != EINPROGRESS)
		throw std::system_error(errno, std::generic_category(), call);
	return result >= 0;
}

/* It never blocks, so a context ends its waits even where weft is dormant. */
class connection
{
      public:
	explicit connection(const addrinfo &server)
	    : fd(socket(server.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0))
	{
		went_ahead(fd, "socket");
	}

	connection(const connection &) = delete;

	~connection()
	{
		close(fd);
	}

	/* If it fails later, the first send says why. */
	void begin_connecting(const addrinfo &server) const
	{
		went_ahead(connect(fd, server.ai_addr, server.ai_addrlen), "connect");
	}

	weft::task<> send_all(std::string text) const
	{
		while (!text.empty()) {
			co_await weft::writable(fd);
			const long sent = send(fd, text.data(), text.size(), MSG_NOSIGNAL);

			if (went_ahead(sent, "send"))
				text.erase(0, sent);
		}
	}

	weft::task<std::string> receive_all() const
	{
		std::string text;
		char block[4096];

		for (long got = -1; got;) {
			co_await weft::readable(fd);
			got = recv(fd, block, sizeof(block), 0);
			if (went_ahead(got, "recv"))
				text.append(block, got);
		}
		co_return text;
	}

      private:
	int fd;
};

static weft::task<std::string> fetch(const addrinfo &server, std::string host, std::string path)
{
	const connection peer(server);

	peer.begin_connecting(server);
	co_await peer.send_all("GET " + path + " HTTP/1.0\r\nHost: " + host + "\r\n\r\n");
	co_return co_await peer.receive_all();
}

static bool report(const char *path, weft::future<std::string> &reply,
		   const weft::context &patience)
{
	try {
		const std::string text = reply.get();

		std::printf("%s: %s\n", path, text.substr(0, text.find('\r')).c_str());
		return true;
	} catch (const std::system_error &error) {
		const bool cancelled = error.code() == std::errc::operation_canceled;

		std::printf("%s: %s\n", path,
			    (cancelled ? patience.cause() : error.code()).message().c_str());
		return false;
	}
}

int main(int argc, char **argv)
{
	const std::chrono::milliseconds span(argc > 4 ? std::strtol(argv[3], nullptr, 10) : 0);
	addrinfo wanted{}, *server = nullptr;

	if (span.count() <= 0) {
		std::fputs("usage: http_fan_out HOST PORT MILLISECONDS PATH...\n", stderr);
		return 2;
	}
	wanted.ai_socktype = SOCK_STREAM;
	if (const int error = getaddrinfo(argv[1], argv[2], &wanted, &server)) {
		std::fprintf(stderr, "%s port %s: %s\n", argv[1], argv[2], gai_strerror(error));
		return 1;
	}
	const weft::context patience(span);
	std::vector<weft::future<std::string>> replies;
	bool all_came = true;

	for (int i = 4; i < argc; i++)
		replies.push_back(weft::spawn(fetch(*server, argv[1], argv[i]),
					      { .name = "fetch", .context = patience }));
	for (int i = 4; i < argc; i++)
		all_came &= report(argv[i], replies[i - 4], patience);
	freeaddrinfo(server);
	return all_came ? 0 : 1;
}
