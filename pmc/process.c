#include "pmc/process.h"

#include "pmc/base/array.h"
#include "pmc/base/procfs.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	MAX_NESTED_NAMESPACES = 33
};

static ino_t pid_namespace(pid_t pid)
{
	char path[32];
	struct stat link;

	snprintf(path, sizeof(path), "/proc/%d/ns/pid", pid);
	return stat(path, &link) == 0 ? link.st_ino : 0;
}

/* Sets `id` to the task's in its innermost namespace, and returns how deep that is; or 0. */
static size_t read_inner_id(pid_t task, pid_t *id)
{
	uint64_t ids[MAX_NESTED_NAMESPACES];
	char *status = status_read(task);
	const size_t depth = status ? status_numbers(status, "NSpid", 10, ids, ARRAY_LEN(ids)) : 0;

	free(status);
	*id = depth ? (pid_t)ids[depth - 1] : 0;
	return depth;
}

int process_find(pid_t number, const struct caller *caller, pid_t *pid, struct error *err)
{
	pid_t id;

	*pid = number;
	if (!caller->thread || pid_namespace(caller->thread) == pid_namespace(getpid()) ||
	    read_inner_id(caller->thread, &id) == 1)
		return 0;

	const ino_t namespace = pid_namespace(caller->thread);
	DIR *proc = opendir("/proc");
	if (!proc)
		return fail_errno(err, "cannot list /proc");
	while ((*pid = proc_next_id(proc)))
		if (namespace && pid_namespace(*pid) == namespace && read_inner_id(*pid, &id) &&
		    id == number)
			break;
	closedir(proc);
	return *pid ? 0 : fail(err, ESRCH, "there is no process %d in your PID namespace", number);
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
	errno = 0;
	const bool belongs = thread_belongs_to(task->tid, caller->uid, caller->gid);
	if (!belongs && is_shortage(errno))
		return fail_shortage(err, errno);
	if ((tgkill(task->pid, task->tid, 0) < 0 && errno != EPERM) || process_has_exited(pidfd))
		return fail(err, ESRCH, "thread %d has exited", task->tid);
	return belongs ? 0 : fail(err, EPERM, "thread %d is not yours", task->tid);
}

bool task_is_open_to(const struct task *task, int pidfd, const struct caller *caller)
{
	struct error ignored;

	return task_check_access(task, pidfd, caller, &ignored) == 0;
}
