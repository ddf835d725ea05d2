#pragma once

/* A made-up machine in a scratch directory, which is removed at exit. */

#include <stddef.h>

/* Creates the directory, and calls sysroot_set. perf's tables are in its /tables, and empty. */
void sysroot_make(void);
/* Replaces a file, whose name starts with a slash. */
void sysroot_write(const char *name, const void *bytes, size_t size);
/* Takes "PMU/FILE=TEXT" strings, up to a NULL. */
void sysroot_add(const char *entry, ...) __attribute__((sentinel));
/* An Intel core PMU with a few aliases. */
void sysroot_add_core(const char *pmu, int type);
