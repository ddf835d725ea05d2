#include "pmc/elf/parser_main.h"

#include "pmc/base/array.h"
#include "pmc/elf/sandbox.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

const char parser_name[] = "pmcfs-parser";

void request_read(void *bytes, size_t size)
{
	for (ssize_t done = 0, length; (size_t)done < size; done += length)
		if ((length = read(PARSER_INPUT, (char *)bytes + done, size - (size_t)done)) <= 0)
			_exit(PARSER_DONE);
}

void reply_write(const void *bytes, size_t size)
{
	for (ssize_t done = 0, length; (size_t)done < size; done += length)
		if ((length = write(PARSER_OUTPUT, (const char *)bytes + done,
				    size - (size_t)done)) <= 0)
			_exit(PARSER_DONE);
}

/* EINVAL is for an offset that the file made up, and EPERM is the sandbox's. */
void exit_on_errno(void)
{
	if (errno && errno != EINVAL && errno != EPERM)
		_exit(errno == ENOMEM ? PARSER_NO_MEMORY : PARSER_UNREADABLE);
}

/* Has the kernel send SIGKILL when the pipe's writer closes it, unless that is past already. */
static bool hold_lifeline(void)
{
	return fcntl(PARSER_LIFELINE, F_SETOWN, getpid()) == 0 &&
	       fcntl(PARSER_LIFELINE, F_SETSIG, SIGKILL) == 0 &&
	       fcntl(PARSER_LIFELINE, F_SETFL, O_ASYNC) == 0 &&
	       poll(&(struct pollfd){ PARSER_LIFELINE, POLLIN, 0 }, 1, 0) == 0;
}

static int receive_file(void)
{
	int fd = -1;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))];
	struct msghdr message = { .msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };

	if (recvmsg(PARSER_INPUT, &message, 0) != 1 || message.msg_flags & MSG_CTRUNC)
		_exit(PARSER_UNREADABLE);
	if (CMSG_FIRSTHDR(&message))
		memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(fd));
	return fd;
}

/* Returns in each child, which has the descriptors that were received for it. */
static void fork_parsers(void)
{
	prctl(PR_SET_NAME, "pmcfs-forker");
	for (;;) {
		const int channel = receive_file(), lifeline = receive_file();
		const pid_t pid = (pid_t)syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0);

		if (pid == 0 &&
		    (dup2(channel, PARSER_INPUT) < 0 || dup2(channel, PARSER_OUTPUT) < 0 ||
		     dup2(lifeline, PARSER_LIFELINE) < 0 || !hold_lifeline()))
			_exit(PARSER_UNCONFINED);
		close(channel);
		close(lifeline);
		if (pid == 0)
			return;
		reply_write(&pid, sizeof(pid));
	}
}

/* A constructor, so that any program that links the library is its own parser. */
__attribute__((constructor(101))) static void become_parser(int argc, char **argv)
{
	static void (*const tasks[])(int fd, uint64_t size) = {
		[PARSE_BINARY] = serve_binary,
		[PARSE_JIT_MAP] = serve_jit_map,
		[PARSE_FUNCTION] = serve_function,
		[PARSE_CFI] = serve_cfi,
	};
	struct parser_order order;
	struct stat file;

	if (argc != 1 || strcmp(argv[0], parser_name) != 0)
		return;
	if (!hold_lifeline() || !sandbox_drop_privileges())
		_exit(PARSER_UNCONFINED);

	int fd;
	for (;; fork_parsers()) {
		fd = receive_file();
		request_read(&order, sizeof(order));
		if (order.task != FORK_PARSERS)
			break;
	}
	const uint64_t size = fstat(fd, &file) == 0 ? (uint64_t)file.st_size : 0;
	prctl(PR_SET_NAME, parser_name);
	if (order.task >= ARRAY_LEN(tasks) || !sandbox_confine(order.memory_bytes))
		_exit(PARSER_UNCONFINED);
	tasks[order.task](fd, size);
	_exit(PARSER_DONE);
}
