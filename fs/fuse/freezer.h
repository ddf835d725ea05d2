#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * Whether a cgroup freezer, v1 or v2, is waiting for the thread, or the daemon cannot tell. The
 * freezer interrupts a system call as a signal does, but leaves no trace in /proc/PID/status.
 */
bool freezer_may_be_waiting(pid_t thread);
