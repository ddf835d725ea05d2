#pragma once

/* What of the configuration is not in force: lines that failed, and a reload that was refused. */

#include "pmc/base/error.h"
#include "pmc/base/text.h"

enum {
	MAX_SHOWN_FAILURES = 256
};

struct config_status {
	size_t failed_lines;
	struct error first_failure;
	struct error
		reload_failure; /* its code is 0 if the last reload worked, or there was none */
};

struct config_status config_status(void);
/* Sets a function that is called after each change, with the status's lock held. */
void config_status_report_to(void (*report)(const struct config_status *status));

/* `why` names the file and the line's number. The bytes need not be text. */
void config_status_add_line(const char *bytes, size_t length, const struct error *why);
/* NULL stands for success, which also ends the failures of earlier lines. */
void config_status_set_reload(const struct error *failure);
/* Appends the failed lines as comments, so that a saved configuration does not lose them. */
void config_status_print(struct text *out);
void config_status_save(void);
void config_status_adopt(void);
void config_status_finish(void);
