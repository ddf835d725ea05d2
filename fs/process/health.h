#pragma once

/*
 * The parent's checks of a daemon that serves: for systemd's watchdog, and under -o keep for a
 * hang. Those start at a request's SIGIO, so an idle mount wakes nobody.
 */

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum health {
	HEALTH_GOOD,
	HEALTH_HUNG,
	HEALTH_DEAD, /* there is no SIGCHLD while one of its threads is stuck in the kernel */
};

/* Starts, or starts again for a new daemon. */
void health_start(void);
void health_stop(void);
void health_on_request(void);
/* Takes the end of any child, of which the probe is one. */
void health_on_exit(pid_t child, bool succeeded);
/* Whether any probe of this daemon has been answered. */
bool health_has_answered(void);
/* When to call health_check, or NEVER. */
uint64_t health_due_ns(void);
/* A daemon that is paused for a restart is allowed longer. */
enum health health_check(bool is_paused);
