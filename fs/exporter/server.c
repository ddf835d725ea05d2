/*
 * One thread runs libmicrohttpd, and suspends a connection while its file is read. The library's
 * own timeout starts again at each byte, so each client has a deadline here instead.
 */
#include "fs/exporter/server.h"

#include "fs/exporter/fetch.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"

#include <microhttpd.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>

enum {
	MAX_CONNECTIONS = 64,
	CONNECTION_BYTES = 16 << 10, /* the request's line and headers must fit */
	TIMEOUTS_TO_SEND = 6,
};

struct client {
	struct MHD_Connection *connection; /* NULL if this entry is free */
	uint64_t deadline_ns;
	struct fetch *fetch;
	bool has_headers, is_suspended;
};

static struct client clients[MAX_CONNECTIONS];
static uint64_t step_ns;

static struct client *client_of(struct MHD_Connection *connection)
{
	for (struct client *client = clients; client < clients + ARRAY_LEN(clients); client++)
		if (client->connection == connection)
			return client;
	return NULL;
}

static void expect_request(struct client *client, struct MHD_Connection *connection)
{
	fetch_release(client->fetch);
	*client = (struct client){ connection, .deadline_ns = clock_now_ns() + step_ns };
}

static void on_connection(void *unused, struct MHD_Connection *connection, void **context,
			  enum MHD_ConnectionNotificationCode code)
{
	const bool starts = code == MHD_CONNECTION_NOTIFY_STARTED;
	struct client *client = client_of(starts ? NULL : connection);

	(void)unused;
	(void)context;
	if (client)
		expect_request(client, starts ? connection : NULL);
}

static void on_completion(void *unused, struct MHD_Connection *connection, void **context,
			  enum MHD_RequestTerminationCode code)
{
	struct client *client = client_of(connection);

	(void)unused;
	(void)context;
	(void)code;
	if (client)
		expect_request(client, connection);
}

static enum MHD_Result respond(struct client *client, unsigned status, const char *type,
			       struct MHD_Response *response)
{
	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	client->deadline_ns = clock_now_ns() + TIMEOUTS_TO_SEND * step_ns;
	const enum MHD_Result result = MHD_queue_response(client->connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result refuse(struct client *client, unsigned status, const char *reason)
{
	char line[200];

	snprintf(line, sizeof(line), "%s\n", reason);
	return respond(client, status, "text/plain; charset=utf-8",
		       MHD_create_response_from_buffer(strlen(line), line, MHD_RESPMEM_MUST_COPY));
}

static enum MHD_Result send_result(struct client *client)
{
	const struct fetch *fetch = client->fetch;

	if (!fetch_is_done(fetch))
		return refuse(client, MHD_HTTP_SERVICE_UNAVAILABLE, "pmcfs did not answer in time");
	switch (fetch->error) {
	case 0:
		return respond(client, MHD_HTTP_OK,
			       fetch->route == ROUTE_METRICS
				       ? "text/plain; version=0.0.4; charset=utf-8"
				       : "application/octet-stream",
			       MHD_create_response_from_buffer(fetch->contents.length,
							       fetch->contents.data,
							       MHD_RESPMEM_PERSISTENT));
	case ENOENT:
	case ENODEV:
		return refuse(client, MHD_HTTP_NOT_FOUND, "pmcfs has no such file");
	case EACCES:
	case EPERM:
		return refuse(client, MHD_HTTP_FORBIDDEN,
			      "the exporter's user may not read that file; see pmcfs-exporter(8)");
	case ENOTCONN:
	case ECONNABORTED:
		return refuse(client, MHD_HTTP_SERVICE_UNAVAILABLE, "pmcfs is not running");
	default:
		return refuse(client, MHD_HTTP_INTERNAL_SERVER_ERROR, strerror(fetch->error));
	}
}

/* NAME or bank/NAME, so never a path that leaves the mount. */
static bool is_bank(const char *path)
{
	static const char allowed[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._@-";
	const char *name = skip_prefix(path, "bank/") ? path + strlen("bank/") : path;

	return *name && !name[strspn(name, allowed)] && strlen(name) <= NAME_MAX &&
	       strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

/* It is called after the headers, for each part of a body, at the end, and after a resume. */
static enum MHD_Result on_request(void *unused, struct MHD_Connection *connection, const char *url,
				  const char *method, const char *version, const char *body,
				  size_t *body_size, // NOLINT(readability-non-const-parameter)
				  void **context)
{
	struct client *client = client_of(connection);
	const char *bank = skip_prefix(url, "/debug/pprof/");

	(void)unused;
	(void)version;
	(void)body;
	(void)context;
	if (!client || *body_size > 0)
		return MHD_NO;
	if (client->fetch)
		return send_result(client);
	if (bank ? !is_bank(bank) : strcmp(url, "/metrics") != 0)
		return refuse(client, MHD_HTTP_NOT_FOUND,
			      "there are only /metrics and /debug/pprof/BANK");
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return refuse(client, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET or HEAD");
	/* A response to the first call would close the connection. */
	if (!client->has_headers) {
		client->has_headers = true;
		return MHD_YES;
	}
	client->fetch = fetch_begin(bank ? ROUTE_PROFILE : ROUTE_METRICS, bank ? bank : "");
	if (!client->fetch)
		return MHD_NO;
	client->deadline_ns = clock_now_ns() + step_ns;
	client->is_suspended = true;
	MHD_suspend_connection(connection);
	return MHD_YES;
}

/* A NUL would hide the rest of the path. */
static size_t unescape(void *unused, struct MHD_Connection *connection, char *text)
{
	(void)unused;
	(void)connection;
	return strstr(text, "%00") ? strlen(text) : MHD_http_unescape(text);
}

/* Resumes the clients whose wait is over, and disconnects those that are too slow. */
static void review_clients(void)
{
	const uint64_t now_ns = clock_now_ns();

	for (struct client *client = clients; client < clients + ARRAY_LEN(clients); client++) {
		const bool is_late = client->connection && now_ns >= client->deadline_ns;

		if (client->is_suspended && (is_late || fetch_is_done(client->fetch))) {
			client->is_suspended = false;
			client->deadline_ns = now_ns + step_ns;
			MHD_resume_connection(client->connection);
		} else if (is_late) {
			client->deadline_ns = NEVER;
			shutdown(MHD_get_connection_info(client->connection,
							 MHD_CONNECTION_INFO_CONNECTION_FD)
					 ->connect_fd,
				 SHUT_RDWR);
		}
	}
}

static int poll_timeout_ms(struct MHD_Daemon *server)
{
	const uint64_t now_ns = clock_now_ns();
	MHD_UNSIGNED_LONG_LONG own_ms;
	uint64_t next_ns = NEVER;

	if (MHD_get_timeout(server, &own_ms) == MHD_YES)
		next_ns = now_ns + own_ms * NS_PER_MS;
	for (const struct client *client = clients; client < clients + ARRAY_LEN(clients); client++)
		if (client->connection && client->deadline_ns < next_ns)
			next_ns = client->deadline_ns;
	if (next_ns == NEVER)
		return -1;
	return next_ns <= now_ns ? 0 : (int)((next_ns - now_ns) / NS_PER_MS) + 1;
}

static unsigned count_connections(struct MHD_Daemon *server)
{
	return MHD_get_daemon_info(server, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections;
}

int server_run(int listener, const char *directory, uint64_t timeout_ns, struct error *err)
{
	const int fetched = fetches_start(directory);

	if (fetched < 0)
		return fail_errno(err, "cannot start threads");
	step_ns = timeout_ns;
	struct MHD_Daemon *server = MHD_start_daemon(
		MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, NULL,
		MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
		(unsigned)MAX_CONNECTIONS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
		(size_t)CONNECTION_BYTES, MHD_OPTION_NOTIFY_CONNECTION, on_connection, NULL,
		MHD_OPTION_NOTIFY_COMPLETED, on_completion, NULL, MHD_OPTION_UNESCAPE_CALLBACK,
		unescape, NULL, MHD_OPTION_END);
	if (!server)
		return fail_errno(err, "cannot start libmicrohttpd");
	struct pollfd sources[] = {
		{ MHD_get_daemon_info(server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN, 0 },
		{ fetched, POLLIN, 0 },
	};
	while (poll(sources, ARRAY_LEN(sources), poll_timeout_ms(server)) >= 0 || errno == EINTR) {
		const bool was_full = count_connections(server) == MAX_CONNECTIONS;
		eventfd_t ignored;

		if (sources[1].revents)
			eventfd_read(fetched, &ignored);
		review_clients();
		MHD_run(server);
		/* A full server drops its listener from epoll, and only a later run puts it back.
		 */
		if (was_full)
			MHD_run(server);
	}
	return fail_errno(err, "cannot wait for clients");
}
