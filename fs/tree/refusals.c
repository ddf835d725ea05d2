#include "fs/tree/refusals.h"

#include "pmc/base/log.h"
#include "pmc/base/thread.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
	FIRST_KERNEL_ERRNO = 512, /* ERESTARTSYS */
	SHOWN_COMMAND = 200
};

/* Static, so that ENOMEM can be recorded too. */
static struct refusal {
	uint64_t number;
	time_t when;
	uid_t uid;
	struct error error;
	bool is_cut;
	char command[SHOWN_COMMAND + 1];
	char path[MAX_NODE_PATH];
} storage[MAX_REFUSALS];
static struct refusal *refusals[MAX_REFUSALS]; /* the oldest first */
static size_t count;
static uint64_t total;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A user who has an eighth of the lines loses their own oldest, and cannot push out others'. */
static struct refusal *evict(uid_t uid)
{
	size_t own = 0, victim = 0;

	for (size_t i = count; i-- > 0;) {
		if (refusals[i]->uid == uid) {
			own++;
			victim = i;
		}
	}
	if (own < MAX_REFUSALS / 8)
		victim = 0;
	struct refusal *const freed = refusals[victim];
	state_drop(RECORD_REFUSAL, freed->number);
	count--;
	memmove(&refusals[victim], &refusals[victim + 1],
		(count - victim) * sizeof(struct refusal *));
	return freed;
}

static void append(const struct refusal *refusal)
{
	struct refusal *const place = count < MAX_REFUSALS ? &storage[count] : evict(refusal->uid);

	*place = *refusal;
	refusals[count++] = place;
}

static void transfer_refusal(struct state_io *io, void *object)
{
	struct refusal *refusal = object;

	STATE(io, refusal->when, refusal->uid, refusal->is_cut);
	state_error(io, &refusal->error);
	STATE_CHARS(io, refusal->command);
	STATE_CHARS(io, refusal->path);
}

static void adopt_refusal(struct state_io *io, void *unused)
{
	struct refusal refusal = { .number = total = io->id };

	(void)unused;
	transfer_refusal(io, &refusal);
	if (count < MAX_REFUSALS)
		append(&refusal);
}

void refusals_adopt(void)
{
	state_load_all(RECORD_REFUSAL, adopt_refusal, NULL);
}

void refusals_save(void)
{
	GUARD(&lock);
	for (size_t i = 0; i < count; i++)
		state_save(RECORD_REFUSAL, refusals[i]->number, transfer_refusal, refusals[i]);
}

int refusal_record(struct node node, uid_t uid, const char *command, size_t length,
		   const struct error *err)
{
	struct refusal refusal = { .uid = uid, .when = time(NULL), .error = *err };

	node_path(node, refusal.path);
	snprintf(refusal.command, sizeof(refusal.command), "%.*s",
		 (int)(length < SHOWN_COMMAND ? length : SHOWN_COMMAND), command);
	refusal.is_cut = strlen(refusal.command) < length;
	refusal.error.code = refusal_errno(err->code);
	log_debug("%s: refused: %s", refusal.path, err->text);
	GUARD(&lock);
	refusal.number = ++total;
	append(&refusal);
	state_save(RECORD_REFUSAL, total, transfer_refusal, &refusal);
	return err->code;
}

uint64_t refusals_total(void)
{
	GUARD(&lock);
	return total;
}

int refusal_record_action(struct node node, uid_t uid, const char *action, const struct error *err)
{
	return refusal_record(node, uid, action, strlen(action), err);
}

static void print_refusal(const struct refusal *refusal, struct text *out)
{
	char when[32];
	struct tm calendar;

	strftime(when, sizeof(when), "%FT%TZ", gmtime_r(&refusal->when, &calendar));
	text_printf(out, "%s uid=%u %s: ", when, refusal->uid, refusal->path);
	text_add_printable(out, refusal->command);
	text_printf(out, "%s: %s: ", refusal->is_cut ? "..." : "",
		    strerrorname_np(refusal->error.code));
	text_add_printable(out, refusal->error.text);
	text_add(out, "\n");
}

int refusals_show(const struct view *view, struct text *out, struct error *err)
{
	(void)err;
	GUARD(&lock);
	for (size_t i = 0; i < count; i++)
		if (view->caller.privileged || caller_uid(&view->caller) == refusals[i]->uid)
			print_refusal(refusals[i], out);
	return 0;
}

/*
 * The kernel rejects a reply with one of its private errnos, and the caller then waits beyond
 * SIGKILL. After ENOSYS it never sends that kind of request again, and after ESTALE it repeats the
 * system call.
 */
int refusal_errno(int code)
{
	if (code == ENOSYS)
		return EOPNOTSUPP;
	return code <= 0 || code >= FIRST_KERNEL_ERRNO || code == ESTALE ? EIO : code;
}
