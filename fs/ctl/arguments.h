#pragma once

/* The `parse` functions of the verbs. */

#include "fs/ctl/verbs.h"

typedef int argument_parser(struct command *command, const struct subject *subject,
			    struct error *err);

argument_parser parse_text, parse_count, parse_period, parse_rate, parse_interval, parse_by,
	parse_sum, parse_linger, parse_buffer;
argument_parser parse_events, parse_preset, parse_metricset, parse_label, parse_baseline;
argument_parser parse_history, parse_cpus, parse_pid, parse_cgroup;
argument_parser parse_mode, parse_owner;
