/* A server with a task for each client, which calls libcurl's blocking interface.
 * A client sends a path and a newline, and gets that page of the upstream server. A timeout cancels
 * libcurl wherever it waits. Usage: curl_server UPSTREAM_URL TIMEOUT_MS */
#include <arpa/inet.h>
#include <curl/curl.h>
#include <signal.h>
#include <unistd.h>
#include <weft/weft.h>

#include "must.h"

static const char *upstream;
static int64_t timeout;

/* Where weft is dormant no context ends a plain call, but libcurl asks this once a second. */
static int is_cancelled(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
	(void)a, (void)b, (void)c, (void)d;
	return weft_context_cause(context) != 0;
}

static void fetch(const char *path, FILE *client)
{
	CURL *curl = curl_easy_init();
	char url[512];

	snprintf(url, sizeof(url), "%s/%s", upstream, path);
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, client);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, (long)weft_active());
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_cancelled);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, weft_context_current());

	CURLcode code = curl_easy_perform(curl);
	int cause = weft_context_cause(weft_context_current());

	if (code != CURLE_OK)
		fprintf(client, "error: %s\n", cause ? strerror(-cause) : curl_easy_strerror(code));
	curl_easy_cleanup(curl);
}

static void *serve(void *client)
{
	struct timeval limit = { timeout / WEFT_SECOND, timeout % WEFT_SECOND / WEFT_MICROSECOND };
	char path[256];

	/* No context ends a stream's output, nor its input where weft is dormant. */
	setsockopt(fileno(client), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
	setsockopt(fileno(client), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	if (fscanf(client, "%255[^\n]%*c", path) == 1)
		fetch(path, client);
	fclose(client);
	return NULL;
}

static int listen_on_loopback(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	if (listener < 0 || bind(listener, (struct sockaddr *)&address, size) ||
	    listen(listener, SOMAXCONN) ||
	    getsockname(listener, (struct sockaddr *)&address, &size))
		return -errno;
	printf("listening on port %d\n", ntohs(address.sin_port));
	fflush(stdout);
	return listener;
}

int main(int argc, char **argv)
{
	if (argc != 3 || (timeout = strtol(argv[2], NULL, 10) * WEFT_MILLISECOND) <= 0) {
		fputs("usage: curl_server UPSTREAM_URL TIMEOUT_MS\n", stderr);
		return 2;
	}
	upstream = argv[1];
	signal(SIGPIPE, SIG_IGN);
	curl_global_init(CURL_GLOBAL_DEFAULT);
	for (int listener = MUST(listen_on_loopback());;) {
		FILE *client = fdopen(accept(listener, NULL, NULL), "r+");
		struct weft_options options = { .name = "client" };

		MUST(client ? 0 : -errno);
		MUST(weft_context_new(&options.context, NULL, weft_after(timeout)));
		MUST(weft_spawn(NULL, serve, client, &options));
		weft_context_free(options.context);
	}
}
