#pragma once

#include "fs/tree/stage.h"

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

/* Reads what each -o config names. To read `again`, after the start, takes regular files. */
int config_read(struct config_files *files, bool again, struct error *err);
void config_free(struct config_files *files);

/* The writer of the configuration's lines. */
struct caller config_caller(bool restoring);
/* Keeps other users from the names of the banks that the lines address. */
int config_reserve_names(const struct config_files *files, struct error *err);
/* Applies each line as the root ctl would, and reports those that fail. */
void config_apply(const struct config_files *files);
struct config_line;
int config_line_run(const struct config_line *line, struct error *err);
/* Adds a line that has failed to the log, `errors` and the status. */
void config_line_report(const struct config_line *line, const struct error *why);

/* Creates the stage, and applies the lines to it. Reports each that fails, and then fails too. */
int config_try(const struct config_files *files, struct stage *stage, struct error *err);
/* Makes the lines for the GPUs that this stage lacks or set aside the only ones that wait. */
void config_replace_waiting(const struct config_files *files, struct stage *stage);
