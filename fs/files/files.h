#pragma once

#include "fs/tree/node.h"

extern const struct file_type ctrdesc_file, events_file, info_file, errors_file;
extern const struct file_type ctl_file, slot_ctl_file, clone_file, count_file, counts_file;
extern const struct file_type stat_file, percpu_file, report_file, watch_file, wait_file, top_file;

/* `ctrdesc` and `events` serve a GPU's bank as well as the root. */
int ctrdesc_show(const struct view *view, struct text *out, struct error *err);
int events_show(const struct view *view, struct text *out, struct error *err);

extern const struct file_type prom_file, metric_file, metricdesc_file;
extern const struct file_type gpu_ctrdesc_file, gpu_events_file, gpu_info_file, clients_file;
extern const struct file_type metricsets_file, oa_file;

extern const struct file_index file_index;

struct limit {
	const char *key;
	uint64_t value;
};

/* Adds the lines of an `info` file for a table of limits. */
void limits_print(struct text *out, const struct limit *limits, size_t count);
