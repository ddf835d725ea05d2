#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* The text of /proc/THREAD/status, to be freed, or NULL with errno set. */
char *status_read(pid_t thread);
/* Parses up to `max` numbers from the line that starts with `key` ("Uid"). Returns how many. */
size_t status_numbers(const char *status, const char *key, int base, uint64_t *numbers, size_t max);
/* The first number of such a line, or 0. */
uint64_t status_number(const char *status, const char *key, int base);
/* Whether every user and group id of the thread is the given one, and it is dumpable. */
bool thread_belongs_to(pid_t thread, uid_t uid, gid_t gid);

/* The next entry of a /proc directory that is a number, or 0. */
pid_t proc_next_id(DIR *directory);
