#include "fs/fuse/pending.h"

#include "fs/fuse/freezer.h"
#include "fs/fuse/request.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/procfs.h"

#include <signal.h>
#include <string.h>

#define SIGNAL_POLL_NS (20 * NS_PER_MS)
#define LATE_SIGNAL_POLL_NS (100 * NS_PER_MS)
#define MAX_STOP_DELAY_NS (1500 * NS_PER_MS)

static uint64_t signal_bit(int signal)
{
	return UINT64_C(1) << (signal - 1);
}

/* When another thread has taken a stop signal, nothing is pending for this one. */
static bool leader_is_stopped(const char *status)
{
	char *leader = status_read((pid_t)status_number(status, "Tgid", 10));
	const bool stopped = leader && strstr(leader, "\nState:\tT");

	free(leader);
	return stopped;
}

/*
 * FUSE cannot restart a read, and programs such as mawk die of the EINTR that a mere stop and
 * continue would give them. So a stop or a freeze waits a little for the next data.
 */
static bool must_abort_endless(pid_t thread, const char *status, uint64_t signals, bool late)
{
	const uint64_t stops = (signal_bit(SIGSTOP) | signal_bit(SIGTSTP) | signal_bit(SIGTTIN) |
				signal_bit(SIGTTOU) | signal_bit(SIGCONT)) &
			       ~status_number(status, "SigCgt", 16);

	if (signals & ~stops || status_number(status, "TracerPid", 10))
		return true;
	return late && (signals || leader_is_stopped(status) || freezer_may_be_waiting(thread));
}

static bool must_abort(const struct pending *pending, bool late)
{
	char *status = status_read(pending->thread);

	/* The caller is in a PID namespace that the daemon cannot see, or there is a shortage. */
	if (!status)
		return pending->kind == PENDING_ENDLESS || (pending->kind == PENDING_QUERY && late);
	const uint64_t signals =
		(status_number(status, "SigPnd", 16) | status_number(status, "ShdPnd", 16)) &
		~status_number(status, "SigBlk", 16);
	/* For any fatal signal, the kernel sets SIGKILL pending in every thread. */
	const bool aborts = signals & signal_bit(SIGKILL) ||
			    (pending->kind == PENDING_ENDLESS &&
			     must_abort_endless(pending->thread, status, signals, late));

	free(status);
	return aborts;
}

static fuse_req_t claim(struct pending *pending)
{
	fuse_req_t request = atomic_exchange(&pending->request, NULL);

	/* Waits for an on_interrupt that is in progress. */
	if (request)
		fuse_req_interrupt_func(request, NULL, NULL);
	return request;
}

/* The kernel sends FUSE_INTERRUPT only once for a request, so later signals have to be polled. */
static void check_caller(struct timer *timer)
{
	struct pending *pending = CONTAINER_OF(timer, struct pending, timer);
	const uint64_t now_ns = clock_now_ns();
	const bool late = now_ns - pending->interrupted_ns > MAX_STOP_DELAY_NS;

	if (!must_abort(pending, late)) {
		timer_arm(timer, now_ns + (late ? LATE_SIGNAL_POLL_NS : SIGNAL_POLL_NS));
		return;
	}
	fuse_req_t request = claim(pending);
	if (request)
		reply_error(request, EINTR);
}

static void on_interrupt(fuse_req_t request, void *data)
{
	struct pending *pending = data;

	(void)request;
	pending->interrupted_ns = clock_now_ns();
	timer_arm(&pending->timer, 0);
}

void pending_begin(struct pending *pending, fuse_req_t request, enum pending_kind kind)
{
	*pending = (struct pending){ .request = request,
				     .kind = kind,
				     .thread = fuse_req_ctx(request)->pid,
				     .timer.run = check_caller };
	fuse_req_interrupt_func(request, on_interrupt, pending);
}

bool pending_is_waiting(const struct pending *pending)
{
	return pending->request != NULL;
}

fuse_req_t pending_take(struct pending *pending)
{
	fuse_req_t request = claim(pending);

	if (pending->interrupted_ns)
		timer_cancel(&pending->timer);
	return request;
}

void pending_fail(struct pending *pending, int code)
{
	fuse_req_t request = pending_take(pending);

	if (request)
		reply_error(request, code);
}
