#include "fs/refusals.h"

#include "pmc/base/log.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
	SHOWN_COMMAND = 200
};

static struct refusal {
	uid_t uid;
	struct text line;
} refusals[MAX_REFUSALS];
static size_t count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Whoever has a fair share already loses their own oldest line, and cannot flush out others. */
static void make_room(uid_t newcomer)
{
	size_t own = 0, victim = 0;

	for (size_t i = count; i-- > 0;) {
		if (refusals[i].uid == newcomer) {
			own++;
			victim = i;
		}
	}
	if (own < MAX_REFUSALS / 8)
		victim = 0;
	text_free(&refusals[victim].line);
	count--;
	memmove(&refusals[victim], &refusals[victim + 1], (count - victim) * sizeof(refusals[0]));
}

int refusal_record(struct node node, uid_t uid, const char *command, size_t length,
		   const struct error *err)
{
	char path[MAX_NODE_PATH], when[32], shown[SHOWN_COMMAND + 1];
	const time_t now = time(NULL);
	struct text line = { 0 };
	struct tm calendar;

	strftime(when, sizeof(when), "%FT%TZ", gmtime_r(&now, &calendar));
	node_path(node, path);
	snprintf(shown, sizeof(shown), "%.*s",
		 (int)(length < SHOWN_COMMAND ? length : SHOWN_COMMAND), command);
	text_printf(&line, "%s uid=%u %s: ", when, uid, path);
	text_add_printable(&line, shown);
	text_printf(&line, "%s: %s: ", strlen(shown) < length ? "..." : "",
		    strerrorname_np(err->code));
	text_add_printable(&line, err->text);
	text_add(&line, "\n");
	log_debug("%s: refused: %s", path, err->text);
	if (line.failed) {
		text_free(&line);
		return err->code;
	}
	pthread_mutex_lock(&lock);
	if (count == MAX_REFUSALS)
		make_room(uid);
	refusals[count++] = (struct refusal){ uid, line };
	pthread_mutex_unlock(&lock);
	return err->code;
}

int refusal_record_action(struct node node, uid_t uid, const char *action, const struct error *err)
{
	return refusal_record(node, uid, action, strlen(action), err);
}

int refusals_show(const struct view *view, struct text *out, struct error *err)
{
	(void)err;
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < count; i++)
		if (view->caller.privileged || view->caller.uid == refusals[i].uid)
			text_add(out, refusals[i].line.data);
	pthread_mutex_unlock(&lock);
	return 0;
}

void refusals_free(void)
{
	while (count > 0)
		text_free(&refusals[--count].line);
}
