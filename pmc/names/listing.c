/* What this machine can count: each family offers names, and the kernel has the last word. */

#include "pmc/event/memo.h"
#include "pmc/event/trial.h"
#include "pmc/names/syntax.h"

#include <string.h>
#include <unistd.h>

struct sieve {
	struct text *rows; /* five strings each */
	struct error *err;
	bool failed;
};

static void add_string(struct text *rows, const char *string)
{
	text_append(rows, string, strlen(string) + 1);
}

static const char *take_string(const char **at)
{
	const char *string = *at;

	*at += strlen(string) + 1;
	return string;
}

static void keep_if_countable(const struct event_listing *row, void *context)
{
	struct sieve *sieve = context;

	if (sieve->failed)
		return;
	struct event *event = names_lookup(row->name, sieve->err);
	if (event && trial_open_if_real(event, sieve->err) == 0) {
		add_string(sieve->rows, row->name);
		add_string(sieve->rows, row->source);
		add_string(sieve->rows, event->unit);
		add_string(sieve->rows, row->description);
		add_string(sieve->rows, event->flags & EVENT_GAUGE ? "gauge" : "");
	} else {
		sieve->failed = is_shortage(sieve->err->code);
	}
	event_unref(event);
}

static int build_rows(struct text *rows, struct error *err)
{
	struct sieve sieve = { rows, err, false };
	const int driver = trial_hold_driver();

	for (size_t i = 0; i < syntax_count && !sieve.failed; i++)
		if (event_syntaxes[i].list && !event_syntaxes[i].traced &&
		    event_syntaxes[i].list(keep_if_countable, &sieve, err) < 0)
			sieve.failed = true;
	if (driver >= 0)
		close(driver);
	return sieve.failed ? -1 : 0;
}

int names_list(event_visitor *visit, void *context, struct error *err)
{
	struct text rows = { 0 };
	int result = memo_recall(MEMO_EVENTS, build_rows, &rows, err);

	for (const char *at = rows.data; result == 0 && at && at < rows.data + rows.length;) {
		struct event_listing row;

		row.name = take_string(&at);
		row.source = take_string(&at);
		row.unit = take_string(&at);
		row.description = take_string(&at);
		row.gauge = *take_string(&at);
		visit(&row, context);
	}
	text_free(&rows);
	for (size_t i = 0; i < syntax_count && result == 0; i++)
		if (event_syntaxes[i].traced)
			result = event_syntaxes[i].list(visit, context, err);
	return result;
}
