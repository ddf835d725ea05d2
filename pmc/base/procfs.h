#pragma once

#include "pmc/base/error.h"

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* An O_PATH descriptor for /proc/THREAD, which no later thread of that id answers through. */
int proc_open(pid_t thread);
/* A file's text, to be freed, or NULL with errno set. `owner` may be NULL. */
char *proc_read(int directory, const char *path, uid_t *owner);
/* Whether a procfs numbers processes as the daemon does, going by its link `self`. */
bool proc_is_own(int proc, const char *self);
/* Explains errno after a look into /proc/THREAD. It is ESRCH if the thread has gone. */
int proc_fail(pid_t thread, struct error *err);

/* The text of /proc/THREAD/status, to be freed, or NULL with errno set. */
char *status_read(pid_t thread);
/* Parses up to `max` numbers from the line that starts with `key` ("Uid"). Returns how many. */
size_t status_numbers(const char *status, const char *key, int base, uint64_t *numbers, size_t max);
/* The first number of such a line, or 0. */
uint64_t status_number(const char *status, const char *key, int base);
/* thread_check_access, for a plain user. False if it cannot tell, with the reason in errno. */
bool thread_belongs_to(pid_t thread, uid_t uid, gid_t gid);

/* The next entry of a /proc directory that is a number, or 0. */
pid_t proc_next_id(DIR *directory);
