#pragma once

/* The feature sections that end perf.data. They describe the machine, the clock and the events. */

#include "fs/profile/perf_format.h"
#include "pmc/base/text.h"

struct perf_facts {
	const char *bank;
	bool privileged;
	const struct text *event_desc; /* that section, whole */
	uint64_t first_ns, last_ns;    /* of the samples */
	uint64_t wall_offset_ns;
	int last_cpu; /* the highest that has samples */
};

/* Fills an empty text that will follow the header's data, and sets the header's features. */
int perf_features_write(struct text *out, struct perf_file_header *header,
			const struct perf_facts *facts, struct error *err);
/* Adds a length, and a padded string. */
void perf_add_counted_string(struct text *out, const char *string);
