/* pmcfs-exporter: serves a mount's metrics and profiles over HTTP, with no privilege. */
#include "fs/exporter/server.h"
#include "pmc/base/clock.h"
#include "pmc/base/number.h"

#include <err.h>
#include <getopt.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_ADDRESS "127.0.0.1:9774"

enum {
	DEFAULT_TIMEOUT_S = 8, /* Prometheus gives up after 10 */
	MAX_TIMEOUT_S = 3600,
};

static const char usage[] =
	"usage: pmcfs-exporter [--listen ADDRESS:PORT] [--timeout SECONDS] DIR\n"
	"Serves /metrics and /debug/pprof/BANK from the pmcfs that is mounted on DIR.\n"
	"\n"
	"  --listen ADDRESS:PORT  where to listen (" DEFAULT_ADDRESS ")\n"
	"  --timeout SECONDS      how long to wait for a request, and for the mount (8)\n"
	"  -h, --help             print this\n"
	"  -V, --version          print the version\n"
	"\n"
	"See pmcfs-exporter(8).\n";

static struct addrinfo *parse_address(const char *text)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
					.ai_socktype = SOCK_STREAM };
	const char *colon = strrchr(text, ':');
	const int bracket = colon && text[0] == '[' && colon[-1] == ']';
	struct addrinfo *address;
	char host[NI_MAXHOST];
	uint64_t port;

	if (colon && number_parse(colon + 1, 10, &port) && port <= UINT16_MAX) {
		snprintf(host, sizeof(host), "%.*s", (int)(colon - text) - 2 * bracket,
			 text + bracket);
		if (getaddrinfo(host, colon + 1, &hints, &address) == 0)
			return address;
	}
	errx(EXIT_FAILURE, "--listen takes a numeric address and a port, as in %s or [::1]:9774",
	     DEFAULT_ADDRESS);
}

static int listen_on(const char *text)
{
	struct addrinfo *address = parse_address(text);
	const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	char port[NI_MAXSERV] = "";

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, address->ai_addr, &address->ai_addrlen) < 0)
		err(EXIT_FAILURE, "cannot listen on %s", text);
	getnameinfo(address->ai_addr, address->ai_addrlen, NULL, 0, port, sizeof(port),
		    NI_NUMERICSERV);
	warnx("listening on %.*s:%s", (int)(strrchr(text, ':') - text), text, port);
	freeaddrinfo(address);
	return fd;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "listen", required_argument, NULL, 'l' },
		{ "timeout", required_argument, NULL, 't' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	const char *address = DEFAULT_ADDRESS;
	uint64_t timeout_s = DEFAULT_TIMEOUT_S;
	struct error failure;

	for (int option; (option = getopt_long(argc, argv, "hV", options, NULL)) != -1;) {
		switch (option) {
		case 'l':
			address = optarg;
			break;
		case 't':
			if (!number_parse(optarg, 10, &timeout_s) || timeout_s < 1 ||
			    timeout_s > MAX_TIMEOUT_S)
				errx(EXIT_FAILURE, "--timeout takes seconds, from 1 to %d",
				     MAX_TIMEOUT_S);
			break;
		case 'h':
		case 'V':
			fputs(option == 'h' ? usage : "pmcfs-exporter " PMCFS_VERSION "\n", stdout);
			return EXIT_SUCCESS;
		default:
			return EXIT_FAILURE;
		}
	}
	if (optind != argc - 1)
		errx(EXIT_FAILURE, "name the directory that pmcfs is mounted on; see --help");
	signal(SIGPIPE, SIG_IGN);
	server_run(listen_on(address), argv[optind], timeout_s * NS_PER_S, &failure);
	errx(EXIT_FAILURE, "%s", failure.text);
}
