#include "pmc/target/process.h"

#include "pmc/base/access.h"
#include "pmc/base/procfs.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <unistd.h>

#define INITIAL_PID_NAMESPACE 0xeffffffcU /* PROC_PID_INIT_INO */

enum {
	MAX_NESTED_NAMESPACES = 33
};

/* Reads NSpid: the task's ids, from the namespace of `proc` inwards. Returns how many, or -1. */
static int read_ids(int proc, pid_t task, uint64_t ids[MAX_NESTED_NAMESPACES], struct error *err)
{
	char path[32];

	snprintf(path, sizeof(path), "%s%d/status", proc == AT_FDCWD ? "/proc/" : "", task);
	char *status = proc_read(proc, path, NULL);
	if (!status)
		return proc_fail(task, err);
	const size_t count = status_numbers(status, "NSpid", 10, ids, MAX_NESTED_NAMESPACES);
	free(status);
	if (count == 0) /* without CONFIG_PID_NS */
		ids[0] = (uint64_t)task;
	return count ? (int)count : 1;
}

/* The inode of the PID namespace that is `levels` above the task's, or 0 with errno set. */
static ino_t pid_namespace(int proc, pid_t task, int levels)
{
	char path[32];
	struct stat namespace = { 0 };

	snprintf(path, sizeof(path), "%s%d/ns/pid", proc == AT_FDCWD ? "/proc/" : "", task);
	int fd = caller_open_link(proc, path, O_RDONLY);
	for (; fd >= 0 && levels > 0; levels--) {
		const int child = fd;

		fd = ioctl(child, NS_GET_PARENT);
		close(child);
	}
	if (fd >= 0) {
		fstat(fd, &namespace);
		close(fd);
	}
	return namespace.st_ino;
}

struct pid_search {
	pid_t number, found;
	int depth; /* of the caller's namespace; the daemon's is 1 */
};

/* Scans /proc for the process whose NSpid, at the caller's depth and namespace, is `number`. */
static int search_processes(void *data, const struct caller *caller, struct error *err)
{
	struct pid_search *search = data;
	const ino_t wanted = pid_namespace(AT_FDCWD, caller->thread, 0);
	uint64_t ids[MAX_NESTED_NAMESPACES];
	int result = 0;

	if (!wanted)
		return proc_fail(caller->thread, err);
	DIR *proc = opendir("/proc");
	if (!proc)
		return fail_errno(err, "cannot list /proc");
	for (pid_t pid; result == 0 && !search->found && (pid = proc_next_id(proc));) {
		const int depth = read_ids(AT_FDCWD, pid, ids, err);

		if (depth < 0 && is_shortage(err->code))
			result = -1;
		if (depth < search->depth || ids[search->depth - 1] != (uint64_t)search->number)
			continue;
		const ino_t namespace = pid_namespace(AT_FDCWD, pid, depth - search->depth);
		if (namespace == wanted)
			search->found = pid;
		else if (!namespace && is_shortage(errno))
			result = fail_shortage(err, errno);
	}
	closedir(proc);
	if (result == 0 && !search->found)
		return fail(err, ESRCH, "there is no process %d in your PID namespace",
			    search->number);
	return result;
}

static int caller_depth(const struct caller *caller, struct error *err)
{
	uint64_t ids[MAX_NESTED_NAMESPACES];

	if (caller_check_seen(caller, "a pid", err) < 0)
		return -1;
	return caller->thread ? read_ids(AT_FDCWD, caller->thread, ids, err) : 1;
}

int process_find(pid_t number, const struct caller *caller, pid_t *pid, struct error *err)
{
	struct pid_search search = { .number = number, .depth = caller_depth(caller, err) };

	if (search.depth < 0 || (search.depth > 1 && caller_call(caller, search_processes, NULL,
								 &search, sizeof(search), err) < 0))
		return -1;
	*pid = search.depth > 1 ? search.found : number;
	return 0;
}

int process_find_in(int proc, pid_t number, const struct caller *caller, pid_t *pid,
		    struct error *err)
{
	uint64_t ids[MAX_NESTED_NAMESPACES];

	*pid = number;
	if (proc_is_own(proc, "self"))
		return 0;
	const int depth = read_ids(AT_FDCWD, caller->thread, ids, err);
	if (depth < 0)
		return -1;
	/* If the procfs is of the caller's namespace, the caller has one id in it. */
	const pid_t self = (pid_t)ids[depth - 1];
	const int levels = read_ids(proc, self, ids, err);
	if (levels < 0 && is_shortage(err->code))
		return -1;
	errno = 0;
	const ino_t namespace = levels == 1 ? pid_namespace(proc, self, 0) : 0;
	if (namespace && namespace == pid_namespace(AT_FDCWD, caller->thread, 0))
		return process_find(number, caller, pid, err);
	if (is_shortage(errno))
		return fail_shortage(err, errno);
	return fail(err, EINVAL,
		    "your /proc is of another PID namespace than yours; enter that too, or give "
		    "the file's own path");
}

int process_check_kernel_ids(const struct caller *caller, struct error *err)
{
	const int depth = caller_depth(caller, err);
	struct stat namespace = { .st_ino = INITIAL_PID_NAMESPACE };

	if (depth < 0)
		return -1;
	if (stat("/proc/self/ns/pid", &namespace) < 0 && errno != ENOENT)
		return fail_errno(err, "cannot read /proc/self/ns/pid");
	if (depth == 1 && namespace.st_ino == INITIAL_PID_NAMESPACE)
		return 0;
	return fail(err, EINVAL,
		    "tracepoints record the pids of the initial PID namespace, not those of yours; "
		    "target the process with pid, or filter on comm");
}

int process_pin(pid_t pid)
{
	return pidfd_open(pid, 0);
}

bool process_has_exited(int pidfd)
{
	struct pollfd process = { .fd = pidfd, .events = POLLIN };

	return poll(&process, 1, 0) > 0;
}

int task_check_access(const struct task *task, int pidfd, const struct caller *caller,
		      struct error *err)
{
	if (caller->privileged)
		return 0;
	const int result = thread_check_access(task->tid, caller, err);
	if ((tgkill(task->pid, task->tid, 0) < 0 && errno != EPERM) || process_has_exited(pidfd))
		return fail(err, ESRCH, "thread %d has exited", task->tid);
	return result;
}
