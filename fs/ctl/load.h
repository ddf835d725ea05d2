#pragma once

#include "pmc/base/error.h"
#include "pmc/base/text.h"

enum {
	MAX_CONFIG_BYTES = 64 << 20
};

/* The configuration's files, in the order in which they apply. All zeroes is none. */
struct config_files {
	struct config_file {
		char *path;
		struct text text;
	} * list;
	size_t count;
	size_t bytes; /* the sum of their lengths */
};

/* Adds a file, or the *.conf of a directory in the order of their names. */
int config_read(struct config_files *files, const char *path, struct error *err);
/* Applies each line as the root ctl would, and reports those that fail. */
void config_apply(const struct config_files *files);
struct config_line;
int config_line_run(const struct config_line *line, struct error *err);
/* To the log and `errors`, with the line's place. `bytes` are the line as it was written. */
void config_line_report(const struct config_line *line, const char *bytes, size_t length,
			const struct error *why);
void config_free(struct config_files *files);
