#pragma once

/* GPUs that appear after the mount, and the lines of configuration that wait for them. */

#include "pmc/base/error.h"
#include "pmc/base/text.h"

#include <stdint.h>

struct config_line {
	const char *path;
	unsigned number;
	const char *text; /* as line_clean leaves it */
	bool restoring;
	bool needs_card; /* not from the files; it waits for a ready card even if it could run */
};

#define GPU_NAME_SIZE sizeof("gpu0000")

/* Whether a line is addressed to a GPU, and to which. */
bool hotplug_address(const char *text, char bank[GPU_NAME_SIZE]);
/*
 * Runs such a line on another thread, which reports it if it fails. Returns 0 once it has run.
 * Otherwise `err` says why it still waits, or is the shortage that lost it. `waited_ns` adds up the
 * time that one pass over the files has spent here, which is limited.
 */
int hotplug_run(const struct config_line *line, uint64_t *waited_ns, struct error *err);
/* A trial of the files sets aside the GPUs that are not ready. This forgets the last one's. */
void hotplug_begin_trial(void);
/* Sets a line's GPU aside if it is the cause of the failure, or for NULL if it is not ready. */
bool hotplug_set_aside(const char *text, const struct error *failure);
bool hotplug_is_set_aside(const char *path);
/* Makes each GPU that is set aside start afresh once it is ready. Its lines go in after this. */
void hotplug_queue_clears(void);
/* Whether a line is addressed to a GPU that the stage lacks, or that is set aside. */
struct stage;
bool hotplug_would_wait(const struct stage *stage, const char *text);
/* For a reload, which has new ones. */
void hotplug_drop_lines(void);
size_t hotplug_count_lines(void);
/* Appends the waiting lines, so that a saved configuration keeps them. */
void hotplug_print(struct text *out);

/* Takes the waiting lines from the state. They are tried, after a scan, once timers resume. */
void hotplug_adopt(void);
void hotplug_save(void);

/* The `rescan` command. Returns once the lines for the new banks have been tried. */
int hotplug_rescan(struct error *err);
/* For the monitor: starts a scan on a timer. NULL means that announcements were lost. */
void hotplug_announce(const char *device);
/* Waits for those scans, and drops the lines. Call once no request is being served. */
void hotplug_finish(void);
