#include "pmc/elf/parser.h"

#include "pmc/base/array.h"
#include "pmc/base/caller.h"
#include "pmc/base/clock.h"
#include "pmc/base/thread.h"
#include "pmc/elf/parser_main.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	MAX_EXIT_PAUSE_US = 200000
};

/* Parsers that were killed, but are still inside a file system that does not answer. */
static struct stuck_parser {
	pid_t pid;
	uid_t user;
} stuck[256];
static pthread_mutex_t stuck_lock = PTHREAD_MUTEX_INITIALIZER;

/* Reaps those that have ended since, and counts the user's others. */
static unsigned count_stuck(uid_t user)
{
	unsigned count = 0;

	GUARD(&stuck_lock);
	for (size_t i = 0; i < ARRAY_LEN(stuck); i++) {
		if (stuck[i].pid && waitpid(stuck[i].pid, NULL, WNOHANG) != 0)
			stuck[i].pid = 0;
		count += stuck[i].pid && stuck[i].user == user;
	}
	return count;
}

static void abandon(const struct parser *parser)
{
	GUARD(&stuck_lock);
	for (size_t i = 0; i < ARRAY_LEN(stuck); i++)
		if (!stuck[i].pid) {
			stuck[i] = (struct stuck_parser){ parser->pid, parser->user };
			return;
		}
}

static void close_end(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

/* Returns the wait status, or 0 if there is none. The lifeline needs no CAP_KILL, as kill would. */
static int stop(struct parser *parser)
{
	int status = 0;

	close_end(&parser->lifeline);
	close_end(&parser->channel);
	close_end(&parser->far_end);
	for (useconds_t pause_us = 100; parser->pid && waitpid(parser->pid, &status, WNOHANG) == 0;
	     pause_us *= 2) {
		if (pause_us > MAX_EXIT_PAUSE_US) {
			abandon(parser);
			break;
		}
		usleep(pause_us);
	}
	parser->pid = 0;
	return status;
}

void parser_close(struct parser *parser)
{
	stop(parser);
}

static int explain_exit(struct parser *parser, struct error *err)
{
	const int status = stop(parser);

	if (WIFSIGNALED(status))
		return fail(err, ENOEXEC, "its parser crashed (%s)",
			    sigdescr_np(WTERMSIG(status)) ?: "a real-time signal");
	switch (WEXITSTATUS(status)) {
	case PARSER_UNCONFINED:
		return fail(err, ENOEXEC, "its parser could not give up its privileges");
	case PARSER_NO_MEMORY:
		return fail(err, EFBIG, "its parser reached the limit on memory");
	case PARSER_UNREADABLE:
		return fail(err, EIO, "its file system gave an error");
	default:
		return fail(err, ENOEXEC, "its parser crashed (exit status %d)",
			    WEXITSTATUS(status));
	}
}

int parser_refuse_reply(struct error *err)
{
	return fail(err, ENOEXEC, "its parser gave a malformed reply");
}

int parser_open(struct parser *parser, struct error *err)
{
	int ends[2];

	*parser = PARSER_CLOSED;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(err, "cannot make a socket for a parser");
	parser->channel = ends[0];
	parser->far_end = ends[1];
	return 0;
}

int parser_give(const struct parser *parser, int fd, struct error *err)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	struct cmsghdr *header = CMSG_FIRSTHDR(&message);

	header->cmsg_len = CMSG_LEN(sizeof(fd));
	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(header), &fd, sizeof(fd));
	if (fd < 0)
		message.msg_controllen = 0;
	if (sendmsg(parser->channel, &message, MSG_NOSIGNAL) < 0)
		return fail_errno(err, "cannot hand a file to a parser");
	return 0;
}

/* Returns 0 or an errno. Of the environment, the parser gets only what the dynamic linker needs. */
static int spawn(struct parser *parser, int lifeline)
{
	char *const arguments[] = { (char *)parser_name, NULL };
	char *environment[2] = { NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;

	for (char **variable = environ; variable && *variable; variable++)
		if (strncmp(*variable, "LD_LIBRARY_PATH=", strlen("LD_LIBRARY_PATH=")) == 0)
			environment[0] = *variable;
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
						      POSIX_SPAWN_SETSID);
	posix_spawn_file_actions_init(&actions);
	int code = posix_spawn_file_actions_adddup2(&actions, parser->far_end, PARSER_INPUT);
	code = code ?: posix_spawn_file_actions_adddup2(&actions, parser->far_end, PARSER_OUTPUT);
	code = code ?: posix_spawn_file_actions_adddup2(&actions, lifeline, PARSER_LIFELINE);
	code = code ?: posix_spawn_file_actions_addclosefrom_np(&actions, PARSER_LIFELINE + 1);
	code = code
		       ?: posix_spawn(&parser->pid, "/proc/self/exe", &actions, &attributes,
				      arguments, environment);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return code;
}

/* Returns false if the forker has failed, and closes it. Its child is the daemon's. */
static bool ask_forker(struct parser *parser, int lifeline)
{
	struct parser *forker = parser->forker;
	struct error err;
	pid_t pid = -1;

	if (forker->pid || (parser_open(forker, &err) == 0 && parser_give(forker, -1, &err) == 0 &&
			    parser_start(forker, FORK_PARSERS, parser->user, 0, &err) == 0)) {
		forker->deadline_ns = clock_now_ns() + PARSER_TIME_LIMIT_S * NS_PER_S;
		if (parser_give(forker, parser->far_end, &err) < 0 ||
		    parser_give(forker, lifeline, &err) < 0 ||
		    parser_read(forker, &pid, sizeof(pid), &err) < 0)
			pid = -1;
	}
	if (pid > 0)
		parser->pid = pid;
	else
		parser_close(forker);
	return pid > 0;
}

int parser_start(struct parser *parser, enum parser_task task, uid_t user, size_t budget,
		 struct error *err)
{
	const struct parser_order order = { task, PARSER_BASE_BYTES + 2 * (uint64_t)budget };
	int lifeline[2];

	thread_expect_delay();
	if (count_stuck(user) >= MAX_STUCK_PER_USER)
		return fail(err, ETIMEDOUT, "%d earlier files have not answered yet",
			    MAX_STUCK_PER_USER);
	if (pipe2(lifeline, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot make a pipe for a parser");
	parser->user = user;
	parser->lifeline = lifeline[1];
	const int code =
		parser->forker && ask_forker(parser, lifeline[0]) ? 0 : spawn(parser, lifeline[0]);
	close(lifeline[0]);
	close_end(&parser->far_end);
	if (code == EAGAIN || is_shortage(code))
		return fail_shortage(err, code == EAGAIN ? ENOMEM : code);
	if (code)
		return fail(err, ENOEXEC, "cannot start its parser: %s", strerrordesc_np(code));
	return parser_write(parser, &order, sizeof(order), err);
}

static int await(const struct parser *parser, short events, struct error *err)
{
	struct pollfd channel = { parser->channel, events, 0 };

	for (uint64_t now_ns; (now_ns = clock_now_ns()) < parser->deadline_ns;)
		if (poll(&channel, 1, (int)((parser->deadline_ns - now_ns) / NS_PER_MS) + 1) > 0)
			return 0;
	return fail(err, ETIMEDOUT, "its parser did not finish within %d s", PARSER_TIME_LIMIT_S);
}

int parser_write(struct parser *parser, const void *bytes, size_t size, struct error *err)
{
	parser->deadline_ns = clock_now_ns() + PARSER_TIME_LIMIT_S * NS_PER_S;
	for (size_t done = 0; done < size;) {
		const ssize_t length = send(parser->channel, (const char *)bytes + done,
					    size - done, MSG_NOSIGNAL | MSG_DONTWAIT);

		if (length > 0)
			done += (size_t)length;
		else if (errno != EAGAIN)
			return explain_exit(parser, err);
		else if (await(parser, POLLOUT, err) < 0)
			return -1;
	}
	return 0;
}

int parser_read(struct parser *parser, void *bytes, size_t size, struct error *err)
{
	for (size_t done = 0; done < size;) {
		if (await(parser, POLLIN, err) < 0)
			return -1;
		const ssize_t length = read(parser->channel, (char *)bytes + done, size - done);
		if (length <= 0)
			return explain_exit(parser, err);
		done += (size_t)length;
	}
	return 0;
}

void *parser_read_new(struct parser *parser, size_t size, struct error *err)
{
	void *bytes = allocate(size + 1, err);

	if (bytes && parser_read(parser, bytes, size, err) < 0) {
		free(bytes);
		return NULL;
	}
	return bytes;
}
