/* The descriptors that records name: claiming inherited ones, and closing the rest. */

#include "pmc/base/array.h"
#include "pmc/base/procfs.h"
#include "pmc/base/state.h"
#include "pmc/base/timer.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

struct deferred_call {
	void (*run)(void *argument);
	void *argument;
};

void (*state_hold_mapping)(int fd, size_t size);

/* By descriptor: inherited, and not yet claimed. */
static bool *unclaimed;
static size_t inherited_limit;

static _Thread_local struct deferred_call *deferred;
static _Thread_local size_t deferred_count, holds;

int state_list_inherited(struct error *err)
{
	DIR *directory = opendir("/proc/self/fd");

	if (!directory)
		return fail_errno(err, "cannot list the inherited descriptors");
	for (const struct dirent *entry; (entry = readdir(directory));)
		inherited_limit = MAX(inherited_limit, strtoul(entry->d_name, NULL, 10) + 1);
	closedir(directory);
	if (!(unclaimed = allocate(inherited_limit, err)))
		return -1;
	for (size_t fd = STDERR_FILENO + 1; fd < inherited_limit; fd++)
		unclaimed[fd] = fcntl((int)fd, F_SETFD, FD_CLOEXEC) == 0;
	return 0;
}

void state_claim(int fd)
{
	struct error err;

	if ((fd < 0 || (size_t)fd >= inherited_limit || fcntl(fd, F_GETFD) < 0) &&
	    fail(&err, EBADF, "the state names descriptor %d, which was not inherited", fd))
		state_refuse(&err);
	unclaimed[fd] = false;
}

bool state_is_unclaimed(int fd)
{
	return (size_t)fd < inherited_limit && unclaimed[fd];
}

/* One at a time, so that timers_pause need not wait for them all. */
static void close_events(struct timer *timer)
{
	while (inherited_limit > 0) {
		if (!unclaimed[--inherited_limit])
			continue;
		close((int)inherited_limit);
		timer_arm(timer, 0);
		return;
	}
	free(unclaimed);
	unclaimed = NULL;
}

/* An ioctl on any other file could reach a FUSE server, even this one. */
static bool is_perf_event(int fd)
{
	static const char name[] = "anon_inode:[perf_event]";
	char path[PROC_PATH_SIZE], link[sizeof(name)];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return readlink(path, link, sizeof(link)) == sizeof(name) - 1 &&
	       memcmp(link, name, sizeof(name) - 1) == 0;
}

void state_close_unclaimed(void)
{
	static struct timer closer = { .run = close_events };

	for (size_t fd = 0; fd < inherited_limit; fd++) {
		if (!unclaimed[fd])
			continue;
		unclaimed[fd] = is_perf_event((int)fd);
		if (unclaimed[fd])
			ioctl((int)fd, PERF_EVENT_IOC_DISABLE, 0);
		else
			close((int)fd);
	}
	timer_arm(&closer, 0);
}

void state_hold_closes(void)
{
	holds++;
}

void state_release_closes(void)
{
	if (--holds > 0)
		return;
	for (size_t i = 0; i < deferred_count; i++)
		deferred[i].run(deferred[i].argument);
	free(deferred);
	deferred = NULL;
	deferred_count = 0;
}

void state_defer(void (*run)(void *argument), void *argument)
{
	if (holds > 0 && state_mode() == STATE_LIVE && ARRAY_GROW(deferred, deferred_count))
		deferred[deferred_count++] = (struct deferred_call){ run, argument };
	else
		run(argument);
}

static void close_now(void *fd)
{
	close((int)(intptr_t)fd);
}

void state_close(int fd)
{
	state_defer(close_now, (void *)(intptr_t)fd); /* NOLINT(performance-no-int-to-ptr) */
}
