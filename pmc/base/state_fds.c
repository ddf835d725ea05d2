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

/* By descriptor. */
static struct inheritance {
	bool is_open, is_unclaimed;
} * inherited;
static size_t inherited_limit;

static _Thread_local struct deferred_calls deferred;
static _Thread_local size_t holds;

int state_list_inherited(struct error *err)
{
	DIR *directory = opendir("/proc/self/fd");

	if (!directory)
		return fail_errno(err, "cannot list the inherited descriptors");
	for (const struct dirent *entry; (entry = readdir(directory));)
		inherited_limit = MAX(inherited_limit, strtoul(entry->d_name, NULL, 10) + 1);
	closedir(directory);
	if (!(inherited = allocate(inherited_limit * sizeof(*inherited), err)))
		return -1;
	for (size_t fd = STDERR_FILENO + 1; fd < inherited_limit; fd++)
		inherited[fd].is_open = inherited[fd].is_unclaimed =
			fcntl((int)fd, F_SETFD, FD_CLOEXEC) == 0;
	return 0;
}

void state_claim(int fd)
{
	struct error err;

	if ((fd < 0 || (size_t)fd >= inherited_limit || !inherited[fd].is_open) &&
	    fail(&err, EBADF, "the state names descriptor %d, which was not inherited", fd))
		state_refuse(&err);
	inherited[fd].is_unclaimed = false;
}

bool state_is_unclaimed(int fd)
{
	return (size_t)fd < inherited_limit && inherited[fd].is_unclaimed;
}

/* One at a time, so that timers_pause need not wait for them all. */
static void close_events(struct timer *timer)
{
	while (inherited_limit > 0) {
		if (!inherited[--inherited_limit].is_unclaimed)
			continue;
		close((int)inherited_limit);
		timer_arm(timer, 0);
		return;
	}
	free(inherited);
	inherited = NULL;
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
		if (!inherited[fd].is_unclaimed)
			continue;
		inherited[fd].is_unclaimed = is_perf_event((int)fd);
		if (inherited[fd].is_unclaimed)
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

static bool add_call(struct deferred_calls *calls, struct deferred_call call)
{
	if (!ARRAY_GROW(calls->list, calls->count))
		return false;
	calls->list[calls->count++] = call;
	return true;
}

static void run_or_move(struct deferred_calls *calls, struct deferred_calls *later)
{
	for (size_t i = 0; i < calls->count; i++)
		if (!later || !add_call(later, calls->list[i]))
			calls->list[i].run(calls->list[i].argument);
	free(calls->list);
	*calls = (struct deferred_calls){ 0 };
}

void state_release_closes(struct deferred_calls *later)
{
	if (--holds == 0)
		run_or_move(&deferred, later);
}

void state_run_deferred(struct deferred_calls *calls)
{
	run_or_move(calls, NULL);
}

void state_defer(void (*run)(void *argument), void *argument)
{
	if (holds == 0 || state_mode() != STATE_LIVE ||
	    !add_call(&deferred, (struct deferred_call){ run, argument }))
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
