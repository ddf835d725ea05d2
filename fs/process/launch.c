#include "fs/process/launch.h"

#include "pmc/base/array.h"
#include "pmc/base/log.h"
#include "pmc/base/state.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OPTION "--handover="

struct launch launch = { .channel = -1, .state = -1, .report = -1, .device = -1 };
char launch_program[PATH_MAX];

static int *const fields[] = {
	&launch.role,	 &launch.keeps,	 &launch.uses_syslog, &launch.parent,
	&launch.channel, &launch.cause,	 &launch.state,	      &launch.report,
	&launch.daemon,	 &launch.holder, &launch.successor,   &launch.device,
};
static char option[sizeof(OPTION) + (1 + ARRAY_LEN(fields)) * sizeof("-2147483648") + PATH_MAX];
/* The first daemon's, for ps to show, with the option after the name. */
static char **arguments, **own_arguments;

static void find_program(void)
{
	const char *path =
		(const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */

	if (*path != '/' && getcwd(launch_program, sizeof(launch_program) - 1))
		strcat(launch_program, "/"); /* NOLINT(*.strcpy): getcwd has left room */
	strncat(launch_program, path, sizeof(launch_program) - strlen(launch_program) - 1);
}

static bool scan_field(const char **text, int *field)
{
	char *end;

	*field = (int)strtol(*text, &end, 10);
	if (end == *text || *end != ',')
		return false;
	*text = end + 1;
	return true;
}

int launch_parse(int argc, char **argv, struct error *err)
{
	const char *text = argc > 1 ? skip_prefix(argv[1], OPTION) : NULL;
	int version = 0;

	if (!text) {
		if (!(arguments = own_arguments =
			      allocate(((size_t)argc + 3) * sizeof(*arguments), err)))
			return -1;
		arguments[0] = argv[0];
		arguments[1] = option;
		for (int i = 1; i < argc; i++)
			arguments[1 + i] = argv[i];
		find_program();
		return 0;
	}
	/* A parent must not fail for want of memory, since its daemon would die with it. */
	arguments = argv;
	arguments[1] = option;
	bool is_valid = scan_field(&text, &version) && version == LAUNCH_VERSION;
	for (size_t i = 0; i < ARRAY_LEN(fields); i++)
		is_valid = is_valid && scan_field(&text, fields[i]);
	if (!is_valid || (launch.role != ROLE_SUCCESSOR && launch.role != ROLE_PARENT) ||
	    (unsigned)launch.cause >= CAUSE_COUNT || launch.parent <= 0 ||
	    fcntl(launch.channel, F_SETFD, FD_CLOEXEC) < 0)
		return fail(err, EINVAL, "--handover is not from a pmcfs that this one can follow");
	snprintf(launch.mountpoint, sizeof(launch.mountpoint), "%s", text);
	prctl(PR_SET_NAME, basename(argv[0])); /* in place of "exe" */
	if (launch.uses_syslog)
		log_to_syslog();
	return 0;
}

void launch_finish(void)
{
	free(own_arguments);
}

void launch_exec(const char *path, int fd)
{
	int length = sprintf(option, OPTION "%d,", LAUNCH_VERSION);

	for (size_t i = 0; i < ARRAY_LEN(fields); i++)
		length += sprintf(option + length, "%d,", *fields[i]);
	if (launch.role == ROLE_PARENT)
		memcpy(option + length, launch.mountpoint, sizeof(launch.mountpoint));
	syscall(SYS_execveat, path ? AT_FDCWD : fd, path ?: "", arguments, environ, AT_EMPTY_PATH);
}

void launch_follow_parent(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGNAL_GO);
	sigaddset(&signals, SIGNAL_HOLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != launch.parent)
		_exit(EXIT_FAILURE);
}

pid_t launch_clone(unsigned long flags)
{
#ifdef __s390__
	return (pid_t)syscall(SYS_clone, 0, flags | SIGCHLD, 0, 0, 0);
#else
	return (pid_t)syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0);
#endif
}

/* Also raises the soft limit, since the daemon may have had every descriptor that it allows. */
static int clear_close_on_exec(void)
{
	_Alignas(struct dirent64) char entries[4096];
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	const int directory = open("/proc/self/fd", O_RDONLY | O_DIRECTORY);
	if (directory < 0)
		return -1;
	for (ssize_t size; (size = getdents64(directory, entries, sizeof(entries))) > 0;) {
		for (ssize_t at = 0; at < size;) {
			const struct dirent64 *entry = (void *)(entries + at);

			fcntl((int)strtol(entry->d_name, NULL, 10), F_SETFD, 0);
			at += entry->d_reclen;
		}
	}
	return close(directory);
}

/* A holder blocks them all. Those that the daemon takes must wait until it can. */
static void unblock_other_signals(void)
{
	const int taken[] = { SIGTERM, SIGINT, SIGHUP, SIGNAL_GO, SIGNAL_HOLD };
	sigset_t signals;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_LEN(taken); i++)
		sigaddset(&signals, taken[i]);
	sigprocmask(SIG_SETMASK, &signals, NULL);
}

pid_t launch_successor(const char *program, enum launch_cause cause, int report, int channel)
{
	const pid_t self = getpid(), child = launch_clone(launch.parent ? CLONE_PARENT : 0);
	struct error err;

	if (child != 0)
		return child;
	launch_tell(NEWS_STARTED, self, getpid(), -1);
	launch = (struct launch){ ROLE_SUCCESSOR,
				  launch.keeps,
				  launch.uses_syslog,
				  launch.parent ?: self,
				  channel,
				  .cause = (int)cause,
				  .state = state_descriptor(),
				  .report = report };
	launch_follow_parent();
	unblock_other_signals();
	if (clear_close_on_exec() == 0)
		launch_exec(program, -1);
	error_set(&err, errno, "it cannot be executed: %s", strerrordesc_np(errno));
	if (report >= 0)
		launch_refuse(&err);
	_exit(EXIT_FAILURE);
}

void launch_refuse(const struct error *err)
{
	if (launch.report < 0 || write(launch.report, err, sizeof(*err)) < 0)
		log_error("cannot take over: %s", err->text);
	_exit(EXIT_FAILURE);
}

void launch_tell(enum launch_news news, pid_t sender, pid_t child, int fd)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = { 0 };
	struct launch_message body = { news, sender, .child = child };
	struct msghdr message = { .msg_iov = &(struct iovec){ &body, sizeof(body) },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	struct cmsghdr *header = CMSG_FIRSTHDR(&message);

	if (!launch.parent)
		return;
	memcpy(body.mountpoint, launch.mountpoint, sizeof(body.mountpoint));
	*header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(fd)),
				    .cmsg_level = SOL_SOCKET,
				    .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(header), &fd, sizeof(fd));
	if (fd < 0)
		message.msg_controllen = 0;
	while (sendmsg(launch.channel, &message, MSG_NOSIGNAL) < 0 && errno == EINTR)
		continue;
}

void launch_await_go(void)
{
	sigset_t go;

	sigemptyset(&go);
	sigaddset(&go, SIGNAL_GO);
	for (siginfo_t info; sigwaitinfo(&go, &info) < 0 || info.si_pid != launch.parent;)
		continue;
}

int launch_detach(struct error *err)
{
	const int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null < 0)
		return fail_errno(err, "cannot open /dev/null");
	log_to_syslog();
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	return close(null);
}
