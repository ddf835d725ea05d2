#pragma once

#include "fs/node.h"

extern const struct file_type ctrdesc_file, events_file, info_file, errors_file;
extern const struct file_type ctl_file, slot_ctl_file, clone_file, count_file;
extern const struct file_type stat_file, percpu_file, report_file, watch_file, wait_file;

struct limit {
	const char *key;
	uint64_t value;
};

/* Adds the lines of an `info` file for a table of limits. */
void limits_print(struct text *out, const struct limit *limits, size_t count);

/* Runs a home's alarm_timer. */
void wait_poll_alarms(struct timer *timer);
