#pragma once

/* Reads /proc/PID. Unlike sysfs.h, it ignores the sysroot. */

#include "pmc/base/error.h"

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* "/proc/THREAD/NAME", in a buffer that lasts to the end of the enclosing block. */
#define PROC_PATH(thread, name) proc_format_path((char[PROC_PATH_SIZE]){ 0 }, thread, name)
#define PROC_PATH_SIZE 48
const char *proc_format_path(char path[PROC_PATH_SIZE], pid_t thread, const char *name);
/* An O_PATH descriptor for /proc/THREAD. It never refers to a later thread with the same id. */
int proc_open(pid_t thread);
/* A file's text, to be freed, or NULL with errno set. `owner` may be NULL. */
char *proc_read(int directory, const char *path, uid_t *owner);
/* Whether a procfs is of the daemon's PID namespace, judging by its link `self`. */
bool proc_is_own(int proc, const char *self);
/* Reports errno from an access to /proc/THREAD, as ESRCH if the thread has exited. */
int proc_fail(pid_t thread, struct error *err);

/* The text of /proc/THREAD/status, to be freed, or NULL with errno set. */
char *status_read(pid_t thread);
/* Parses up to `max` numbers from the line that starts with `key` ("Uid"). Returns how many. */
size_t status_numbers(const char *status, const char *key, int base, uint64_t *numbers, size_t max);
/* The first number of such a line, or 0. */
uint64_t status_number(const char *status, const char *key, int base);
/* thread_check_access, for a plain user. When false, errno has the reason. */
bool thread_belongs_to(pid_t thread, uid_t uid, gid_t gid);

/* The next entry of a /proc directory that is a number, or 0. */
pid_t proc_next_id(DIR *directory);
