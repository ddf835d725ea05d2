#pragma once

#include <check.h>

/* Each Check program defines this. Every test runs in a process of its own. */
void add_tests(TCase *tests);

#define SKIP_MARK "# SKIP "
/* Ends the running test, and reports it as skipped for this reason. */
#define skip(reason) ck_abort_msg(SKIP_MARK "%s", reason)

/* Skips the test unless it runs as root. */
void need_root(void);
/* The path of `name` in the captured data, valid until the next call. Skips if it is absent. */
const char *need_data(const char *name);
/* The path of `name` in the source tree, valid until the next call. */
const char *source_path(const char *name);
