#include "fs/process/succession.h"

#include "fs/ctl/config_status.h"
#include "fs/ctl/hotplug.h"
#include "fs/ctl/reload.h"
#include "fs/ctl/verbs.h"
#include "fs/files/files.h"
#include "fs/files/prom_daemon.h"
#include "fs/fuse/restart.h"
#include "fs/fuse/session.h"
#include "fs/fuse/workers.h"
#include "fs/process/holder.h"
#include "fs/process/launch.h"
#include "fs/process/parent.h"
#include "fs/process/watchdog.h"
#include "fs/tree/handover.h"
#include "fs/tree/settings.h"
#include "pmc/base/clock.h"
#include "pmc/base/log.h"
#include "pmc/base/path.h"
#include "pmc/base/procfs.h"
#include "pmc/names/names.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void transfer_daemon(struct state_io *io, void *unused)
{
	bool is_debugging = log_is_debugging() && io->is_final;

	(void)unused;
	STATE_CHARS(io, launch_program);
	STATE(io, restarts.commands, restarts.crashes, restarts.hangs, is_debugging);
	settings_transfer(io);
	if (io->loading && is_debugging)
		log_toggle_debug();
}

void succession_record(void)
{
	state_save(RECORD_DAEMON, 0, transfer_daemon, NULL);
	config_status_save();
	hotplug_save();
	session_record();
}

/* `own` is this daemon's end of a new channel, if it has no parent. Only then can it succeed. */
static int await_successor(int report, int own, struct error *err)
{
	struct pollfd sources[] = { { report, POLLIN, 0 }, { own, POLLIN, 0 } };
	int count;

	while ((count = poll(sources, 2, MAX_TAKEOVER_S * 1000)) < 0 && errno == EINTR)
		continue;
	if (count <= 0)
		return fail(err, ETIMEDOUT, "it did not take over within %d s", MAX_TAKEOVER_S);
	if (!sources[0].revents)
		return 0;
	if (read(report, err, sizeof(*err)) != sizeof(*err))
		return fail(err, ENOEXEC,
			    "it ended without taking over, or is not a pmcfs that can");
	err->text[sizeof(err->text) - 1] = '\0';
	return -1;
}

/* If the successor takes over, the parent kills this daemon, or this daemon becomes the parent. */
static void hand_over(struct error *err)
{
	int report[2] = { -1, -1 }, channel[2] = { -1, launch.channel };
	pid_t successor = -1;
	struct error cause = { 0 };

	if (pipe2(report, O_CLOEXEC) < 0 ||
	    (!launch.parent &&
	     socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) < 0) ||
	    (successor = launch_successor(launch_program, CAUSE_COMMAND, report[1], channel[1])) <
		    0)
		error_set_errno(&cause, "it cannot be started");
	close_if_open(report[1]);
	if (successor > 0 && await_successor(report[0], channel[0], &cause) == 0) {
		watchdog_stop(false);
		parent_become(successor, channel[0]);
	}
	error_set(err, cause.code, "the old program goes on, because of %.150s: %.200s",
		  launch_program, cause.text);
	close_if_open(report[0]);
	if (launch.parent)
		return;
	close_if_open(channel[0]);
	close_if_open(channel[1]);
	if (successor > 0 && kill(successor, SIGKILL) == 0)
		waitpid(successor, NULL, 0);
}

static int check_not_ending(struct error *err)
{
	sigset_t pending;

	sigpending(&pending);
	if (sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT) ||
	    sigismember(&pending, SIGHUP))
		return fail(err, ESHUTDOWN, "pmcfs is ending");
	return 0;
}

static bool has_uninterruptible_thread(void)
{
	DIR *threads = opendir("/proc/self/task");
	bool found = false;

	for (pid_t thread; threads && !found && (thread = proc_next_id(threads));) {
		char *status = status_read(thread);

		found = status && strstr(status, "\nState:\tD");
		free(status);
	}
	if (threads)
		closedir(threads);
	return found;
}

/* A daemon with no parent becomes one by an exec, which waits for its other threads to end. */
static int check_can_exec(struct error *err)
{
	const uint64_t deadline_ns = clock_now_ns() + NS_PER_S / 4;

	while (!launch.parent && (caller_jobs_are_running() || has_uninterruptible_thread())) {
		if (clock_now_ns() > deadline_ns)
			return fail(err, EBUSY,
				    "a thread is stuck in the kernel, as on a hung GPU or file "
				    "system; try again later, or mount with -o keep");
		usleep(10000);
	}
	return 0;
}

/* The parent kills the successor first, unless it has just had it take over. */
static void await_leave_to_go_on(void)
{
	launch_tell(NEWS_REFUSED, getpid(), 0, -1);
	if (launch.parent)
		launch_await_go();
}

static void leave_final_state(void)
{
	if (settings.keep)
		state_set_mode(STATE_LIVE);
	else
		state_destroy();
}

void succession_restart(void)
{
	struct error err, ignored;

	launch_tell(NEWS_PAUSED, getpid(), 0, -1);
	if (workers_pause(&err) < 0 || (!settings.keep && state_create(&err) < 0)) {
		await_leave_to_go_on();
	} else {
		tree_pause();
		state_set_mode(STATE_FINAL);
		tree_record_all();
		succession_record();
		if (state_check(&err) == 0 && check_can_exec(&err) == 0 &&
		    check_not_ending(&err) == 0)
			hand_over(&err);
		await_leave_to_go_on();
		leave_final_state();
		succession_record();
		tree_resume();
		session_resume(false, &ignored);
	}
	log_error("restart: %s", err.text);
	restart_finish(&err);
}

static void adopt_daemon(void)
{
	struct error err;

	workers_catch_signals();
	launch_follow_parent();
	state_report_to(launch_refuse);
	if (state_inherit(launch.state, &err) < 0 || (launch.keeps && holder_start(&err) < 0))
		launch_refuse(&err);
	state_claim(launch.channel);
	if (!state_load(RECORD_DAEMON, 0, transfer_daemon, NULL))
		launch_refuse(&(struct error){ EBADMSG, "the state has no settings" });
	snprintf(launch.mountpoint, sizeof(launch.mountpoint), "%s", settings.mountpoint);
}

void succession_take_over(void)
{
	struct error err;

	adopt_daemon();
	session_adopt_mount();
	if (names_start(&err) < 0 || tree_adopt(&file_index, &session_hooks, &err) < 0)
		launch_refuse(&err);
	config_status_adopt();
	hotplug_adopt();
	session_adopt_files();
	launch_tell(NEWS_READY, getpid(), 0, -1);
	launch_await_go();

	launch.report = -1;
	restarts.commands += launch.cause == CAUSE_COMMAND;
	restarts.crashes += launch.cause == CAUSE_CRASH;
	restarts.hangs += launch.cause == CAUSE_HANG;
	state_close_unclaimed();
	leave_final_state();
	succession_record();
	tree_resume();
	if (session_resume(launch.cause != CAUSE_COMMAND, &err) < 0)
		launch_refuse(&err);
	config_resume_reload();
	restart_finish(NULL);
}
