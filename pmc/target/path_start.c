/*
 * The kernel resolves /proc/self to the daemon, and lets the daemon's threads follow the daemon's
 * magic links whatever their ids. So walks use RESOLVE_NO_MAGICLINKS, and a magic link at the start
 * of a path is checked and followed here.
 */

#include "pmc/target/path_start.h"

#include "pmc/base/access.h"
#include "pmc/base/number.h"
#include "pmc/base/path.h"
#include "pmc/base/procfs.h"
#include "pmc/base/text.h"
#include "pmc/target/process.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

struct magic_link {
	pid_t number; /* 0 for self */
	char name[64];
	const char *rest;
};

static bool parse_link(const char *path, struct magic_link *link)
{
	const char *name = skip_prefix(path, "/proc/self"), *end;
	uint64_t number = 0;

	if (!name && !(name = skip_prefix(path, "/proc/thread-self")) &&
	    (!(name = number_scan_after(path, "/proc/", &number)) || !number || number > INT_MAX))
		return false;
	if (*name++ != '/')
		return false;
	if ((end = skip_prefix(name, "fd/")) || (end = skip_prefix(name, "map_files/")))
		end += strspn(end, "0123456789abcdef-");
	else if (!(end = skip_prefix(name, "root")) && !(end = skip_prefix(name, "exe")) &&
		 !(end = skip_prefix(name, "cwd")))
		return false;
	link->number = (pid_t)number;
	link->rest = end;
	return (!*end || *end == '/') &&
	       snprintf(link->name, sizeof(link->name), "%.*s", (int)(end - name), name) <
		       (int)sizeof(link->name);
}

/* Sets `thread` to the daemon's id for the link's process, or to 0 if the caller has no procfs. */
static int find_process(int root, const struct magic_link *link, const struct caller *caller,
			pid_t *thread, struct error *err)
{
	const int proc = path_walk(root, "/proc", RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS, err);
	struct statfs system;
	int result = 0;

	*thread = 0;
	if (proc < 0)
		return is_shortage(err->code) ? -1 : 0;
	if (fstatfs(proc, &system) == 0 && system.f_type == PROC_SUPER_MAGIC) {
		*thread = caller->thread ? caller->thread : getpid();
		if (link->number)
			result = process_find_in(proc, link->number, caller, thread, err);
	}
	close(proc);
	return result;
}

static int follow(struct path_start *start, pid_t thread, const struct magic_link *link,
		  const struct caller *caller, struct error *err)
{
	/* A process may follow its own links, except that map_files needs a capability. */
	const bool own = !link->number && caller->credentials.process && !strchr(link->name, '_');
	const int process = proc_open(thread);
	int result = 0;

	if (process < 0)
		return proc_fail(thread, err);
	if (tgkill(getpid(), thread, 0) == 0)
		result = fail(err, EINVAL, "that path leads through pmcfs's own process");
	else if (!own && !caller->privileged)
		result = thread_check_access(thread, caller, err);
	if (result == 0 && !own)
		result = caller_assume(caller, err);
	if (result == 0 && (start->fd = caller_open_link(process, link->name, O_PATH)) < 0)
		result = fail_errno(err, "cannot follow the process's %s", link->name);
	if (result == 0 && own)
		result = caller_assume(caller, err);
	close(process);
	return result;
}

int path_start_enter(struct path_start *start, const char *path, const struct caller *caller,
		     struct error *err)
{
	struct magic_link link = { .name = "root" };
	pid_t thread = 0;

	*start = (struct path_start){ .fd = -1, .is_root = true, .rest = path };
	if (!caller->restoring && caller_check_seen(caller, "a path", err) < 0)
		return -1;
	const pid_t viewer = caller->restoring ? 0 : caller->thread;
	const int root = root_open(viewer, err);
	if (root < 0)
		return -1;
	int result = parse_link(path, &link) ? find_process(root, &link, caller, &thread, err) : 0;
	if (result == 0 && !thread) {
		start->fd = root;
		if (viewer)
			snprintf(start->name, sizeof(start->name), "/proc/%d/root",
				 caller->credentials.process ? caller->credentials.process
							     : caller->thread);
		result = caller_assume(caller, err);
	} else {
		close(root);
	}
	if (result == 0 && thread) {
		start->is_root = strcmp(link.name, "root") == 0;
		start->rest = link.rest;
		snprintf(start->name, sizeof(start->name), "/proc/%d/%s", thread, link.name);
		result = follow(start, thread, &link, caller, err);
	}
	if (result < 0 && start->fd >= 0)
		close(start->fd);
	return result;
}

int path_start_open(const struct path_start *start, const char *rest, mode_t type,
		    struct error *err)
{
	const char *below = rest + strspn(rest, "/");
	int handle;

	if (start->is_root)
		return path_open(start->fd, *rest ? rest : "/", type, err);
	if (*below)
		handle = path_walk(start->fd, below, RESOLVE_BENEATH, err);
	else if ((handle = fcntl(start->fd, F_DUPFD_CLOEXEC, 0)) < 0)
		return fail_shortage(err, errno);
	return path_reopen(handle, *below ? below : start->name, type, err);
}
