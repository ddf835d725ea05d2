#pragma once

/* A made-up machine in a scratch directory, which is removed at exit. */

/* Creates the directory, and calls sysroot_set. */
void sysroot_make(void);
/* Takes "PMU/FILE=TEXT" strings, up to a NULL. */
void sysroot_add(const char *entry, ...) __attribute__((sentinel));
/* An Intel core PMU with a few aliases. */
void sysroot_add_core(const char *pmu, int type);
