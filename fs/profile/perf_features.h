#pragma once

/* The feature sections that end perf.data. They describe the machine, the clock and the events. */

#include "fs/profile/perf_format.h"

struct perf_file_info {
	const char *bank;
	bool privileged;
	struct text event_desc;	    /* the HEADER_EVENT_DESC section */
	uint64_t first_ns, last_ns; /* of the samples */
	uint64_t wall_offset_ns;
	int last_cpu; /* the highest that has samples */
};

/* Writes the sections, which follow header->data in the file, and sets header->features. */
int perf_features_write(struct text *out, struct perf_file_header *header,
			const struct perf_file_info *info, struct error *err);
/* Adds a struct perf_header_string: a 32-bit length, then the padded string. */
void perf_add_counted_string(struct text *out, const char *string);
