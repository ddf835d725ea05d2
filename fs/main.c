#include "fs/ctl/config_status.h"
#include "fs/ctl/hotplug.h"
#include "fs/ctl/load.h"
#include "fs/ctl/reload.h"
#include "fs/files/files.h"
#include "fs/fuse/device.h"
#include "fs/fuse/session.h"
#include "fs/fuse/workers.h"
#include "fs/process/holder.h"
#include "fs/process/launch.h"
#include "fs/process/parent.h"
#include "fs/process/succession.h"
#include "fs/process/watchdog.h"
#include "fs/tree/create.h"
#include "fs/tree/handover.h"
#include "fs/tree/refusals.h"
#include "fs/tree/settings.h"
#include "fs/tree/tree.h"
#include "pmc/base/log.h"
#include "pmc/base/rodata.h"
#include "pmc/event/pmu.h"
#include "pmc/metric/builtin.h"
#include "pmc/names/names.h"
#include "pmc/perf/closer.h"
#include "pmc/perf/refusal.h"
#include "pmc/sample/dso_file.h"
#include "pmc/target/monitor.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum {
	PREALLOCATED_DESCRIPTORS = 8000,
	SUCCESSORS_DESCRIPTORS = 16,
	MMAP_THRESHOLD = 128 << 10,
};

static void follow_cpus(int lost_cpu)
{
	for (struct dir *dir = NULL; (dir = tree_next(dir));)
		if (dir->bank)
			bank_follow_cpus(dir->bank, lost_cpu);
}

static void follow_target(uint64_t id)
{
	struct dir *dir = tree_find_id(id);

	if (dir)
		timer_arm(&dir->follow_timer, 0);
	dir_unref(dir);
}

static void report_refresh_error(const char *bank, uid_t chooser, const struct error *err)
{
	struct dir *dir = tree_find(bank);

	if (dir)
		refusal_record_action((struct node){ dir, 0 }, chooser, "follow the target", err);
	dir_unref(dir);
}

static void report_unread_file(uid_t reader, const char *action, const struct error *err)
{
	struct dir *root = tree_find("");

	if (root)
		refusal_record_action((struct node){ root, 0 }, reader, action, err);
	dir_unref(root);
}

/* If 0, 1 or 2 is closed, a later open would take its number, and be logged to or replaced. */
static int fill_standard_descriptors(struct error *err)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			return fail_errno(err, "cannot open /dev/null as descriptor %d", fd);
	return 0;
}

/*
 * A descriptor for each slot on each CPU or thread soon passes the usual soft limit. Under -o keep,
 * a few are left for the successor of a daemon that dies with all of its own in use.
 */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		if (settings.keep && limit.rlim_max / 2 > SUCCESSORS_DESCRIPTORS)
			limit.rlim_cur -= SUCCESSORS_DESCRIPTORS;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
	/*
	 * Grow the table now: with threads, expand_fdtable() waits 10 ms for RCU at each doubling.
	 */
	close(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, PREALLOCATED_DESCRIPTORS));
}

/* Returns in the child, with a pipe. The parent exits when a byte arrives on it, or at EOF. */
static int fork_daemon(struct error *err)
{
	int ready[2], status = 0;
	char byte;

	if (pipe2(ready, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot make a pipe");
	const pid_t child = fork();
	if (child < 0)
		return fail_errno(err, "cannot fork");
	if (child == 0) {
		close(ready[0]);
		setsid();
		return ready[1];
	}
	close(ready[1]);
	if (read(ready[0], &byte, 1) == 1)
		_exit(EXIT_SUCCESS);
	waitpid(child, &status, 0);
	_exit(EXIT_FAILURE);
}

static int announce_ready(int starter, struct error *err)
{
	if (chdir("/") < 0)
		return fail_errno(err, "cannot leave the working directory");
	launch_tell(NEWS_READY, getpid(), 0, device_keeper());
	sd_pid_notify(launch.parent, 0, "READY=1");
	if (starter < 0)
		return 0;
	if (launch_detach(err) < 0)
		return -1;
	if (write(starter, "", 1) < 0)
		return fail_errno(err, "cannot tell the command that it may return");
	return close(starter);
}

/* EACCES still allows the caller's own processes, but any other failure allows nothing. */
static int check_kernel(struct error *notice, struct error *err)
{
	if (perf_check_access(notice) < 0 && notice->code != EACCES) {
		*err = *notice;
		return -1;
	}
	if (!notice->code && !pmus_have_hardware())
		error_set(
			notice, EOPNOTSUPP,
			"this machine has no hardware PMU, so only software events and tracepoints "
			"count; in a virtual machine, turn on its virtual PMU");
	return 0;
}

/* For `systemctl status`. */
static void report_status(const struct config_status *status)
{
	struct text line = { 0 };

	text_add(&line, "STATUS=");
	if (status->reload_failure.code) {
		text_add(&line, "The last reload failed: ");
		text_add_printable(&line, status->reload_failure.text);
	} else if (status->failed_lines) {
		text_printf(&line, "Failed lines of configuration: %zu; the first is ",
			    status->failed_lines);
		text_add_printable(&line, status->first_failure.text);
	} else {
		text_add(&line, "No line of configuration has failed");
	}
	if (!line.failed)
		sd_pid_notify(launch.parent, 0, line.data);
	text_free(&line);
}

static int start(struct config_files *config, struct error *notice, struct error *err)
{
	raise_descriptor_limit();
	if (config_read(config, false, err) < 0 || names_start(err) < 0 ||
	    check_kernel(notice, err) < 0)
		return -1;
	return tree_create(&file_index, &session_hooks, err);
}

static void finish(void)
{
	tree_destroy();
	closer_wait();
	timers_finish();
	builtins_finish();
	names_finish();
	config_status_finish();
}

/* --check. It logs its own failures, and config_try logs each bad line. */
static int check(void)
{
	struct config_files config = { 0 };
	struct stage stage = { 0 };
	struct error notice = { 0 }, err;
	int result = start(&config, &notice, &err);

	if (result == 0)
		result = config_try(&config, &stage, &err);
	if (result < 0 && refusals_total() == 0)
		log_error("%s", err.text);
	stage_free(&stage);
	config_free(&config);
	finish();
	return result;
}

static const struct monitor_handlers handlers = { follow_cpus, follow_target, hotplug_announce };

static int start_keeping(int starter, struct error *err)
{
	if (parent_fork(starter, err) < 0 || state_create(err) < 0)
		return -1;
	state_set_mode(STATE_LIVE);
	return holder_start(err);
}

static int mount_tree(const struct fuse_args *args, struct error *err)
{
	struct error notice = { 0 };
	struct config_files config = { 0 };
	int starter = -1, result = -1;

	launch.keeps = settings.keep;
	launch.uses_syslog = !settings.foreground;
	if ((!settings.foreground && (starter = fork_daemon(err)) < 0) ||
	    (settings.keep ? start_keeping(starter, err)
			   : watchdog_start(settings.mountpoint, err)) < 0)
		return -1;
	if (start(&config, &notice, err) == 0 && config_reserve_names(&config, err) == 0 &&
	    session_open(args, err) == 0 && monitor_start(err) == 0) {
		if (notice.code)
			log_error("%s", notice.text);
		config_apply(&config);
		config_status_report_to(report_status);
		if (settings.keep)
			tree_record_all();
		succession_record();
		snprintf(launch.mountpoint, sizeof(launch.mountpoint), "%s", settings.mountpoint);
		result = announce_ready(starter, err);
	}
	config_free(&config);
	return result;
}

static int take_over(void)
{
	succession_take_over();
	raise_descriptor_limit();
	config_status_report_to(report_status);
	return 0;
}

static int run(const struct fuse_args *args, struct error *err)
{
	monitor_report_to(&handlers);
	banks_report_to(report_refresh_error);
	dso_files_report_to(report_unread_file);
	/*
	 * By default glibc raises the threshold after one large free, and then keeps that memory.
	 */
	mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
	int result = launch.role == ROLE_SUCCESSOR ? take_over() : mount_tree(args, err);
	if (result == 0) {
		if (settings.keep)
			holder_keep_alive();
		rodata_unmap();
		while ((result = workers_serve(err)) == 1)
			succession_restart();
	}
	launch_tell(NEWS_ENDING, getpid(), 0, -1);
	state_destroy();
	config_finish_reload();
	monitor_stop();
	hotplug_finish();
	session_close();
	watchdog_stop(true);
	finish();
	return result;
}

int main(int argc, char **argv)
{
	struct fuse_args args = FUSE_ARGS_INIT(argc, argv);
	struct error err;
	int result = fill_standard_descriptors(&err);

	if (result == 0)
		result = launch_parse(argc, argv, &err);
	if (result == 0 && launch.role == ROLE_PARENT)
		parent_run();
	if (result == 0 && launch.role == ROLE_FIRST)
		result = settings_parse(&args, &err);
	if (result == 0 && !settings.check)
		result = run(&args, &err);
	if (result < 0)
		log_error("%s", err.text);
	if (result == 0 && settings.check)
		result = check();
	fuse_opt_free_args(&args);
	settings_free();
	launch_finish();
	return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
