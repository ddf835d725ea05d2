#include "fs/ctl/config_status.h"

#include "fs/format/lines.h"
#include "pmc/base/state.h"
#include "pmc/base/thread.h"

#include <stdio.h>

#define PREFIX "# failed: "

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct config_status status;
static struct text comments;
static void (*reporter)(const struct config_status *status);

struct config_status config_status(void)
{
	GUARD(&lock);
	return status;
}

void config_status_report_to(void (*report)(const struct config_status *status))
{
	GUARD(&lock);
	reporter = report;
	report(&status);
}

static void transfer_status(struct state_io *io, void *unused)
{
	(void)unused;
	STATE(io, status.failed_lines);
	state_error(io, &status.first_failure);
	state_error(io, &status.reload_failure);
	state_text(io, &comments);
}

void config_status_save(void)
{
	GUARD(&lock);
	state_save(RECORD_CONFIG, 0, transfer_status, NULL);
}

void config_status_adopt(void)
{
	state_load(RECORD_CONFIG, 0, transfer_status, NULL);
}

static void announce(void)
{
	state_save(RECORD_CONFIG, 0, transfer_status, NULL);
	if (reporter)
		reporter(&status);
}

/* A comment past MAX_LINE would itself fail when it is loaded. */
static void end_comment(size_t start)
{
	if (comments.length - start > MAX_LINE) {
		comments.length = start + MAX_LINE - strlen("...");
		text_add(&comments, "...");
	}
	text_add(&comments, "\n");
}

void config_status_add_line(const char *bytes, size_t length, const struct error *why)
{
	char line[MAX_LINE + 1];

	snprintf(line, sizeof(line), "%.*s", (int)(length < MAX_LINE ? length : MAX_LINE), bytes);
	GUARD(&lock);
	if (status.failed_lines++ == 0)
		status.first_failure = *why;
	if (status.failed_lines <= MAX_SHOWN_FAILURES) {
		text_add(&comments, PREFIX);
		text_add_printable(&comments, why->text);
		text_add(&comments, "\n");
		const size_t start = comments.length;
		text_add(&comments, "#   ");
		text_add_printable(&comments, line);
		end_comment(start);
	}
	announce();
}

void config_status_set_reload(const struct error *failure)
{
	GUARD(&lock);
	if (failure) {
		status.reload_failure = *failure;
	} else {
		status = (struct config_status){ 0 };
		text_free(&comments);
	}
	announce();
}

void config_status_print(struct text *out)
{
	GUARD(&lock);
	text_slice(out, &comments, 0, SIZE_MAX);
	if (status.failed_lines > MAX_SHOWN_FAILURES)
		text_printf(out, PREFIX "%zu more, which the log has\n",
			    status.failed_lines - MAX_SHOWN_FAILURES);
}

void config_status_finish(void)
{
	text_free(&comments);
}
