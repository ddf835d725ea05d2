/* Lists what this machine can count: the names of each syntax that pass a trial open. */

#include "pmc/base/array.h"
#include "pmc/event/memo.h"
#include "pmc/event/trial.h"
#include "pmc/names/syntax.h"
#include "pmc/names/table_event.h"

#include <string.h>
#include <unistd.h>

struct list_builder {
	struct text *rows; /* five NUL-terminated strings for each event */
	struct error *err;
	bool failed;
};

static const char *take_string(const char **at)
{
	const char *string = *at;

	*at += strlen(string) + 1;
	return string;
}

static void keep(const struct event_listing *row, void *rows)
{
	const char *strings[] = { row->name, row->source, row->unit, row->description,
				  row->gauge ? "gauge" : "" };

	for (size_t i = 0; i < ARRAY_LEN(strings); i++)
		text_append(rows, strings[i], strlen(strings[i]) + 1);
}

static void keep_if_countable(const struct event_listing *row, void *context)
{
	struct list_builder *builder = context;

	if (builder->failed)
		return;
	struct event *event = names_lookup(row->name, builder->err);
	if (event && trial_open_if_real(event, builder->err) == 0)
		keep(&(struct event_listing){ row->name, row->source, event->unit, row->description,
					      event->flags & EVENT_GAUGE },
		     builder->rows);
	else
		builder->failed = is_shortage(builder->err->code);
	event_unref(event);
}

static int build_rows(struct text *rows, struct error *err)
{
	struct list_builder builder = { rows, err, false };
	const int driver = trial_hold_driver();

	for (size_t i = 0; event_syntaxes[i].encode && !builder.failed; i++)
		if (event_syntaxes[i].list && !event_syntaxes[i].uncached &&
		    event_syntaxes[i].list(keep_if_countable, &builder, err) < 0)
			builder.failed = true;
	if (!builder.failed && table_list(keep, rows, err) < 0)
		builder.failed = true;
	if (driver >= 0)
		close(driver);
	return builder.failed ? -1 : 0;
}

int names_list(event_visitor *visit, void *context, struct error *err)
{
	struct text rows = { 0 };
	int result =
		tables_refresh(err) < 0 ? -1 : memo_recall(MEMO_EVENTS, build_rows, &rows, err);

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
	for (size_t i = 0; event_syntaxes[i].encode && result == 0; i++)
		if (event_syntaxes[i].uncached)
			result = event_syntaxes[i].list(visit, context, err);
	return result;
}
