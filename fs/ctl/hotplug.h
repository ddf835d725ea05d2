#pragma once

/* GPUs that appear after the mount, and the lines of configuration that wait for them. */

#include "pmc/base/error.h"
#include "pmc/base/text.h"

struct config_line {
	const char *path;
	unsigned number;
	const char *text; /* as line_clean leaves it */
	bool restoring;
};

/*
 * Keeps a copy of a line that is addressed to a GPU without a bank, or to one whose earlier lines
 * still wait. Returns 0 for any other line. Otherwise `err` says that it waits, or why it cannot.
 */
int hotplug_defer(const struct config_line *line, struct error *err);
/* Keeps a line that failed with `err` if a GPU's driver was slow, and makes `err` say so. */
bool hotplug_retry(const struct config_line *line, struct error *err);
/* Whether a line is addressed to a GPU that the stage lacks. */
struct stage;
bool hotplug_would_wait(const struct stage *stage, const char *text);
/* For a reload, which has new ones. */
void hotplug_drop_lines(void);
/* Appends the waiting lines, so that a saved configuration keeps them. */
void hotplug_print(struct text *out);

/* The `rescan` command. Returns once the lines for the new banks have been applied. */
int hotplug_rescan(struct error *err);
/* For the monitor: starts a scan on a timer. NULL means that announcements were lost. */
void hotplug_announce(const char *device);
/* Waits for those scans, and drops the lines. Call once no request is being served. */
void hotplug_finish(void);
