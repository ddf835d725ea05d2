/* What a client sends to pmcfs-exporter. No reply may hold a file that it is not there to serve. */
#include "fs/exporter/server.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/sysfs.h"
#include "pmc/base/text.h"
#include "test/event/sysroot.h"
#include "test/fuzz/fuzz.h"

#include <err.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static struct sockaddr_un address = { .sun_family = AF_UNIX };
static int listener;

static void *serve(void *unused)
{
	static char mount[PATH_MAX];
	struct error why;

	(void)unused;
	snprintf(mount, sizeof(mount), "%s/mount", sysroot());
	server_run(listener, mount, 10 * NS_PER_S, &why);
	errx(1, "%s", why.text);
}

static void start_server(void)
{
	static const char *const served[] = { "/mount/metrics.prom", "/mount/all/profile.pb.gz",
					      "/mount/bank/a/profile.pb.gz" };
	static const char *const others[] = { "/profile.pb.gz", "/mount/profile.pb.gz",
					      "/mount/all/ctl", "/mount/all/a/profile.pb.gz" };
	pthread_t thread;

	sysroot_make();
	for (size_t i = 0; i < ARRAY_LEN(served); i++)
		sysroot_write(served[i], "served", 6);
	for (size_t i = 0; i < ARRAY_LEN(others); i++)
		sysroot_write(others[i], "private", 7);
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/socket", sysroot());
	listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(listener, SOMAXCONN) < 0 || pthread_create(&thread, NULL, serve, NULL) != 0)
		err(1, "cannot start the server");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char scrape[] = "GET /metrics HTTP/1.1\r\n\r\n";
	const bool is_scrape = size == strlen(scrape) && memcmp(data, scrape, size) == 0;
	const int client = socket(AF_UNIX, SOCK_STREAM, 0);
	struct pollfd readable = { client, POLLIN, 0 };
	struct text reply = { 0 };
	char block[4096];

	if (!listener)
		start_server();
	if (TEMP_FAILURE_RETRY(connect(client, (struct sockaddr *)&address, sizeof(address))) < 0)
		err(1, "connect");
	send(client, data, size, MSG_NOSIGNAL);
	shutdown(client, SHUT_WR);
	text_add(&reply, "\n");
	/* The server may wait for the rest of a request until its timeout. */
	for (ssize_t got; TEMP_FAILURE_RETRY(poll(&readable, 1, is_scrape ? -1 : 5)) > 0 &&
			  (got = read(client, block, sizeof(block))) > 0;)
		text_append(&reply, block, (size_t)got);
	close(client);
	if (strstr(reply.data, "private") ||
	    (reply.length > 1 && !skip_prefix(reply.data, "\nHTTP/1.")) ||
	    (is_scrape && !strstr(reply.data, "served")))
		abort();
	text_free(&reply);
	return 0;
}
