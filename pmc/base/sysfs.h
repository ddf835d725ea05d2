#pragma once

#include "pmc/base/error.h"

#include <dirent.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Reads sysfs and procfs. Paths are absolute printf formats, and are looked up under the sysroot.
 * Failure is -1 with errno set, unless the function takes a struct error.
 */

/* Call before any thread starts. "" is the real machine. */
void sysroot_set(const char *directory);
const char *sysroot(void);

/* Reads a file and strips trailing white space. Fails with EOVERFLOW if it does not fit. */
int sysfs_read(char *buffer, size_t size, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
int sysfs_read_number(uint64_t *number, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* As scandir with versionsort, but skips dot files. */
int sysfs_list(struct dirent ***entries, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void sysfs_list_free(struct dirent **entries, int count);

/* Whether errno means that the file does not exist, rather than that reading it failed. */
bool sysfs_was_absent(void);
bool sysfs_has(const char *directory, const char *name);

typedef int entry_visitor(void *context, const char *name, struct error *err);
/* Visits and frees scandir's entries. Stops at the first result other than 0, and returns it. */
int entries_visit(struct dirent **entries, int count, entry_visitor *visit, void *context,
		  struct error *err);
/* Lists a directory and visits it. Any failure to list but is_shortage means no entries. */
int sysfs_visit(const char *directory, entry_visitor *visit, void *context, struct error *err);

/* As sysfs_read, but ignores the sysroot. */
int file_read(char *buffer, size_t size, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
