#pragma once

/*
 * The processes of one mount, and how they start and talk to each other.
 *
 * The *parent* is the process that the user started. It exists under -o keep, or after a restart.
 * All the others are its children. The *daemon* serves. A *successor* is a daemon that has not yet
 * been told to, and so changes nothing. Under -o keep, each has a *holder* of its descriptors.
 *
 * Two versions of pmcfs meet at a restart, so a change to the numbers or structs here raises
 * LAUNCH_VERSION, and must go on taking the earlier ones.
 */

#include "pmc/base/error.h"

#include <limits.h>
#include <signal.h>
#include <sys/types.h>

enum {
	LAUNCH_VERSION = 1
};

/* From the parent: a successor or a paused daemon is to serve; a holder is to start a successor. */
#define SIGNAL_GO SIGRTMIN
/*
 * From the parent: the daemon's holder has died; a holder is to close everything and exit. From the
 * daemon: the holder has work.
 */
#define SIGNAL_HOLD (SIGRTMIN + 1)

enum launch_role {
	ROLE_FIRST,
	ROLE_SUCCESSOR,
	ROLE_PARENT,
};

enum launch_cause {
	CAUSE_COMMAND,
	CAUSE_CRASH,
	CAUSE_HANG,
	CAUSE_COUNT,
};

/* What a process passes in --handover= when it executes pmcfs. An absent descriptor is -1. */
extern struct launch {
	int role, keeps, uses_syslog;
	int parent;  /* its pid, or 0 */
	int channel; /* this side's end of the socket to the parent */

	/* For a successor. `report` is a pipe on which a paused daemon waits for a struct error. */
	int cause, state, report;

	/* For the parent. The pids may be 0. */
	int daemon, holder, successor, device;
	char mountpoint[PATH_MAX];
} launch;

/* The path that this mount's first daemon was started by, made absolute. Links are not resolved. */
extern char launch_program[PATH_MAX];

struct launch_message {
	enum launch_news {
		NEWS_STARTED, /* `child` is the successor that `sender` has made */
		NEWS_HOLDING, /* `child` is the holder that `sender` has made */
		NEWS_READY,   /* to serve; it brings the mount point, and may bring /dev/fuse */
		NEWS_PAUSED,
		NEWS_REFUSED, /* the successor has failed, and the daemon waits for SIGNAL_GO */
		NEWS_ENDING,
	} news;
	pid_t sender, child;
	char mountpoint[PATH_MAX];
};

/* Reads --handover, if it is there. Call it first. */
int launch_parse(int argc, char **argv, struct error *err);
void launch_finish(void);
/* Executes a program with `launch`, given its path or else its descriptor. Sets errno. */
void launch_exec(const char *path, int fd);

/* Blocks the signals that are for sigwaitinfo, and has this process killed if the parent dies. */
void launch_follow_parent(void);
/* clone(2) as a fork that may share what the flags say. The child may make only system calls. */
pid_t launch_clone(unsigned long flags);
/* Starts a successor with every descriptor, as a child of the parent. Returns its pid, or -1. */
pid_t launch_successor(const char *program, enum launch_cause cause, int report, int channel);
/* Ends a successor, and tells the paused daemon or else the log why. */
_Noreturn void launch_refuse(const struct error *err);

/* Does nothing if there is no parent. `fd` may be -1. */
void launch_tell(enum launch_news news, pid_t sender, pid_t child, int fd);
void launch_await_go(void);
/* Leaves the terminal: logs to syslog, and opens /dev/null as 0, 1 and 2. */
int launch_detach(struct error *err);
