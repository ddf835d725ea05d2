#include "fs/process/parent.h"

#include "fs/process/health.h"
#include "fs/process/launch.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/log.h"
#include "pmc/base/path.h"
#include "pmc/base/procfs.h"
#include "pmc/base/rodata.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHORT_LIFE_NS (10 * NS_PER_S)
#define MAX_ADOPTION_NS (20 * NS_PER_S)
#define MAX_DEATH_NS NS_PER_S
#define MAX_EXIT_NS (300 * NS_PER_MS) /* from its main thread's to its other threads' */
#define RETRY_NS (100 * NS_PER_MS)

/*
 * Daemons that fail one after another, each soon after its start, are a crash loop. SIGKILL counts
 * for little, since it comes from outside, and that daemon had taken over.
 */
enum {
	KILL_WEIGHT = 1,
	FAULT_WEIGHT = 200,
	LOOP_WEIGHT = 5 * FAULT_WEIGHT,
	EXIT_CRASH_LOOP = 3,
};

static enum {
	PHASE_STARTING, /* the first daemon */
	PHASE_SERVING,
	PHASE_PAUSED,	  /* for a restart */
	PHASE_KILLING,	  /* a daemon that hangs */
	PHASE_RECOVERING, /* there is no daemon */
	PHASE_ENDING,
} phase;
static pid_t successors_holder;
static enum launch_cause cause;
static int ending_signal;
static unsigned failure_weight;
static uint64_t served_ns, deadline_ns = NEVER;
static bool is_awaiting_successor; /* at the deadline; otherwise one is asked for then */

/* Its pid cannot mean another process, since it has not been reaped. */
static void end_child(pid_t *child)
{
	if (*child > 0)
		kill(*child, SIGKILL);
	*child = 0;
}

/*
 * A killed daemon's thread that is stuck in the kernel keeps the table of descriptors, and with it
 * the counters and the unanswered requests. So the holder empties that table.
 */
static void dismiss_holder(void)
{
	if (launch.holder > 0 && kill(launch.holder, SIGCONT) == 0 &&
	    sigqueue(launch.holder, SIGNAL_HOLD, (union sigval){ 0 }) == 0)
		launch.holder = 0;
	end_child(&launch.holder);
}

static void dismiss_successor(void)
{
	end_child(&launch.successor);
	end_child(&successors_holder);
}

static void close_device(void)
{
	health_stop();
	if (launch.device >= 0) {
		fcntl(launch.device, F_SETFL, 0);
		close(launch.device);
	}
	launch.device = -1;
}

/* The last close of /dev/fuse aborts the connection, and so fails every call that waits. */
static _Noreturn void leave(int status)
{
	const pid_t holder = launch.holder;

	close_device();
	dismiss_successor();
	dismiss_holder();
	if (holder)
		waitpid(holder, NULL, 0);
	_exit(status);
}

static _Noreturn void leave_like(const siginfo_t *death)
{
	sigset_t fatal;

	if (death->si_code == CLD_EXITED)
		leave(death->si_status);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(death->si_status, SIG_DFL);
	sigemptyset(&fatal);
	sigaddset(&fatal, death->si_status);
	sigprocmask(SIG_UNBLOCK, &fatal, NULL);
	raise(death->si_status);
	leave(EXIT_FAILURE);
}

static bool is_connected(void)
{
	return poll(&(struct pollfd){ .fd = launch.device }, 1, 0) == 0;
}

/* The daemon, or its successor, has failed. A signal to end is for the next one, which unmounts. */
static void recover(unsigned weight)
{
	const bool was_serving = phase != PHASE_RECOVERING;

	health_stop();
	dismiss_successor();
	launch.daemon = 0;
	phase = PHASE_RECOVERING;
	if (!is_connected())
		leave(EXIT_FAILURE);
	if (!launch.holder) {
		log_error("the process that held the counters has died too");
		leave(EXIT_FAILURE);
	}
	if ((failure_weight += weight) >= LOOP_WEIGHT) {
		log_error("giving up, because each new daemon fails too");
		leave(EXIT_CRASH_LOOP);
	}
	is_awaiting_successor = false;
	deadline_ns = clock_now_ns() + (was_serving ? 0 : RETRY_NS);
}

static void forgive_long_life(void)
{
	if (clock_now_ns() - served_ns > SHORT_LIFE_NS)
		failure_weight = 0;
}

static void on_daemon_exit(const siginfo_t *death)
{
	const bool is_killed = death->si_code != CLD_EXITED;

	if (!launch.keeps || phase == PHASE_STARTING || phase == PHASE_ENDING)
		leave_like(death);
	if (phase != PHASE_KILLING) {
		if (is_killed)
			log_error("the daemon died (%s), and is being replaced",
				  sigdescr_np(death->si_status) ?: "a real-time signal");
		else
			log_error("the daemon exited with %d, and is being replaced",
				  death->si_status);
		cause = CAUSE_CRASH;
		forgive_long_life();
	}
	recover(cause == CAUSE_CRASH && is_killed && death->si_status == SIGKILL ? KILL_WEIGHT
										 : FAULT_WEIGHT);
}

static void on_verdict(enum health verdict)
{
	if (verdict == HEALTH_GOOD)
		return;
	log_error("the daemon %s, and is being replaced",
		  verdict == HEALTH_HUNG ? "does not answer" : "has died");
	health_stop();
	kill(launch.daemon, SIGKILL);
	cause = verdict == HEALTH_HUNG ? CAUSE_HANG : CAUSE_CRASH;
	/* A hung daemon's life may be only as long as it took to notice. */
	if (verdict == HEALTH_DEAD || health_has_answered())
		forgive_long_life();
	phase = PHASE_KILLING;
	deadline_ns = clock_now_ns() + (verdict == HEALTH_HUNG ? MAX_DEATH_NS : MAX_EXIT_NS);
}

/* A daemon with a thread that is stuck in a driver cannot be reaped, but runs no more. */
static void on_deadline(void)
{
	if (phase == PHASE_KILLING || is_awaiting_successor) {
		recover(FAULT_WEIGHT);
		return;
	}
	is_awaiting_successor = true;
	deadline_ns = clock_now_ns() + MAX_ADOPTION_NS;
	kill(launch.holder, SIGCONT);
	sigqueue(launch.holder, SIGNAL_GO, (union sigval){ .sival_int = (int)cause });
}

static void begin_serving(void)
{
	phase = PHASE_SERVING;
	served_ns = clock_now_ns();
	deadline_ns = NEVER;
	is_awaiting_successor = false;
	health_start();
}

/* Returns if it cannot, and this program then goes on as the parent. */
static void exec_parent(int program)
{
	launch.role = ROLE_PARENT;
	health_stop();
	fcntl(launch.channel, F_SETFD, 0);
	fcntl(launch.device, F_SETFD, 0);
	launch_exec(NULL, program);
	close_if_open(program);
}

static int open_program(pid_t process)
{
	return open(PROC_PATH(process, "exe"), O_PATH | O_CLOEXEC);
}

static void install_successor(void)
{
	const bool is_upgrade = phase == PHASE_PAUSED && launch.daemon && !ending_signal;
	const int program = is_upgrade ? open_program(launch.successor) : -1;

	end_child(&launch.daemon);
	dismiss_holder();
	launch.daemon = launch.successor;
	launch.holder = successors_holder;
	launch.successor = successors_holder = 0;
	kill(launch.daemon, SIGNAL_GO);
	if (ending_signal)
		kill(launch.daemon, ending_signal);
	if (is_upgrade)
		exec_parent(program);
	begin_serving();
}

static void on_ready(const struct launch_message *message)
{
	struct error err;

	memcpy(launch.mountpoint, message->mountpoint, sizeof(launch.mountpoint) - 1);
	if (message->sender == launch.successor) {
		install_successor();
	} else if (phase == PHASE_STARTING) {
		if (chdir("/") < 0 || (launch.uses_syslog && launch_detach(&err) < 0))
			log_error("the parent process cannot leave its directory and terminal");
		rodata_unmap();
		begin_serving();
	}
}

static void on_message(struct launch_message *message)
{
	const bool is_daemons = message->sender == launch.daemon && phase != PHASE_KILLING;

	if (message->news == NEWS_STARTED) {
		if (phase == PHASE_PAUSED
			    ? is_daemons
			    : is_awaiting_successor && message->sender == launch.holder) {
			dismiss_successor();
			launch.successor = message->child;
		} else {
			end_child(&message->child);
		}
	} else if (message->news == NEWS_HOLDING) {
		pid_t *holder = message->sender == launch.daemon      ? &launch.holder
				: message->sender == launch.successor ? &successors_holder
								      : &message->child;
		end_child(holder);
		*holder = message->child;
	} else if (message->news == NEWS_READY) {
		on_ready(message);
	} else if (is_daemons && message->news == NEWS_PAUSED) {
		phase = PHASE_PAUSED;
	} else if (is_daemons && message->news == NEWS_REFUSED) {
		dismiss_successor();
		phase = PHASE_SERVING;
		kill(launch.daemon, SIGNAL_GO);
	} else if (is_daemons && message->news == NEWS_ENDING) {
		phase = PHASE_ENDING;
		close_device();
	}
}

/* Returns false once nobody is left to send any. */
static bool take_messages(void)
{
	for (;;) {
		_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
		struct launch_message body;
		struct msghdr message = { .msg_iov = &(struct iovec){ &body, sizeof(body) },
					  .msg_iovlen = 1,
					  .msg_control = control,
					  .msg_controllen = sizeof(control) };
		const ssize_t size = recvmsg(launch.channel, &message, MSG_DONTWAIT);

		if (size != sizeof(body))
			return size != 0;
		if (CMSG_FIRSTHDR(&message))
			memcpy(&launch.device, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(int));
		on_message(&body);
	}
}

/* A child's last messages come before its end, and may name it, so it is reaped after them. */
static void reap_children(void)
{
	for (;;) {
		siginfo_t death = { 0 };

		if (waitid(P_ALL, 0, &death, WEXITED | WNOHANG | WNOWAIT) < 0 || !death.si_pid)
			return;
		take_messages();
		const pid_t child = death.si_pid;
		waitpid(child, NULL, 0);
		health_on_exit(child, death.si_code == CLD_EXITED && death.si_status == 0);
		if (child == launch.daemon) {
			on_daemon_exit(&death);
		} else if (child == launch.successor || child == successors_holder) {
			*(child == launch.successor ? &launch.successor : &successors_holder) = 0;
			dismiss_successor();
			if (!launch.daemon && launch.keeps)
				recover(FAULT_WEIGHT);
			else if (!launch.daemon)
				leave_like(&death);
		} else if (child == launch.holder) {
			launch.holder = 0;
			if (launch.daemon && phase != PHASE_ENDING)
				kill(launch.daemon, SIGNAL_HOLD);
			else if (!launch.daemon && !launch.successor)
				recover(FAULT_WEIGHT);
		}
	}
}

/*
 * A stopped daemon would not take the signal, and a hung one is found by the next checks. SIGCONT
 * goes first: later, it could discard the SIGSTOP of LeakSanitizer's PTRACE_ATTACH at the exit.
 */
static void pass_on(int signal)
{
	ending_signal = signal;
	if (!launch.daemon)
		return;
	kill(launch.daemon, SIGCONT);
	kill(launch.daemon, signal);
	if (phase == PHASE_SERVING)
		health_on_request();
}

static sigset_t block_signals(void)
{
	static const int taken[] = { SIGTERM, SIGINT, SIGHUP, SIGCHLD, SIGIO };
	sigset_t signals;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_LEN(taken); i++)
		sigaddset(&signals, taken[i]);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	return signals;
}

static _Noreturn void supervise(void)
{
	const sigset_t taken = block_signals();
	const int signals = signalfd(-1, &taken, SFD_NONBLOCK | SFD_CLOEXEC);
	struct signalfd_siginfo signal;

	if (signals < 0) {
		log_error("the parent process cannot wait for signals: %s", strerrordesc_np(errno));
		leave(EXIT_FAILURE);
	}
	for (;;) {
		while (read(signals, &signal, sizeof(signal)) > 0) {
			if (signal.ssi_signo == SIGIO &&
			    (phase == PHASE_SERVING || phase == PHASE_PAUSED))
				health_on_request();
			else if (signal.ssi_signo != SIGIO && signal.ssi_signo != SIGCHLD)
				pass_on((int)signal.ssi_signo);
		}
		struct pollfd sources[] = { { signals, POLLIN, 0 },
					    { take_messages() ? launch.channel : -1, POLLIN, 0 } };
		reap_children();
		if (clock_now_ns() >= deadline_ns)
			on_deadline();
		on_verdict(health_check(phase == PHASE_PAUSED));
		const uint64_t now_ns = clock_now_ns(), due_ns = MIN(deadline_ns, health_due_ns());
		const struct timespec wait = clock_timespec(MAX(due_ns, now_ns) - now_ns);
		ppoll(sources, 2, due_ns == NEVER ? NULL : &wait, NULL);
	}
}

int parent_fork(int ready, struct error *err)
{
	sigset_t saved;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(err, "cannot make a socket");
	sigprocmask(SIG_BLOCK, NULL, &saved);
	block_signals();
	launch.parent = getpid();
	const pid_t daemon = fork();
	if (daemon < 0) {
		launch.parent = 0;
		return fail_errno(err, "cannot fork");
	}
	launch.channel = ends[daemon == 0];
	close(ends[daemon != 0]);
	if (daemon == 0) {
		sigprocmask(SIG_SETMASK, &saved, NULL);
		launch_follow_parent();
		return 0;
	}
	close_if_open(ready);
	launch.daemon = daemon;
	supervise();
}

/* The successor's NEWS_READY is still unread, so it starts only once these threads have gone. */
void parent_become(pid_t successor, int channel)
{
	block_signals();
	launch.parent = getpid();
	launch.channel = channel;
	launch.successor = successor;
	exec_parent(open_program(successor));
	exec_parent(open_program(getpid()));
	parent_run();
}

/* Closes whatever else the first daemon had inherited or opened without O_CLOEXEC. */
static void close_others(void)
{
	DIR *directory = opendir("/proc/self/fd");

	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		const int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd > STDERR_FILENO && fd != launch.channel && fd != launch.device &&
		    fd != dirfd(directory))
			close(fd);
	}
	if (directory)
		closedir(directory);
}

void parent_run(void)
{
	close_others();
	rodata_unmap();
	if (launch.daemon)
		begin_serving();
	else
		phase = PHASE_PAUSED;
	supervise();
}
