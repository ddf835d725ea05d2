#include "fs/ctl/hotplug.h"

#include "fs/ctl/load.h"
#include "fs/tree/create.h"
#include "fs/tree/stage.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/log.h"
#include "pmc/base/thread.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define GPU_NAME_SIZE sizeof("gpu0000")

struct waiting_line {
	TAILQ_ENTRY(waiting_line) link;
	char bank[GPU_NAME_SIZE];
	bool running;
	uint64_t retry_ns; /* after a timeout */
	struct config_line line;
	char strings[]; /* its text and path */
};

struct announcement {
	struct timer timer;
	char device[]; /* "" for all */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(, waiting_line) waiting = TAILQ_HEAD_INITIALIZER(waiting);
static unsigned running_lines, pending_scans;
static void run_retry(struct timer *timer);
static struct timer retry_timer = { .run = run_retry };

static bool find_address(const char *text, char bank[GPU_NAME_SIZE])
{
	text += strspn(text, " \t");
	if (skip_prefix(text, "./"))
		text += 2;
	snprintf(bank, GPU_NAME_SIZE, "%s", text);
	return fnmatch("gpu[0-9][0-9][0-9][0-9][/ \t]*", text, 0) == 0;
}

static bool bank_exists(const struct stage *stage, const char *bank)
{
	struct dir *dir = stage_find(stage, bank);
	const bool exists = dir != NULL;

	dir_unref(dir);
	return exists;
}

bool hotplug_would_wait(const struct stage *stage, const char *text)
{
	char bank[GPU_NAME_SIZE];

	return find_address(text, bank) && !bank_exists(stage, bank);
}

static struct waiting_line *first_line_of(const char *bank)
{
	struct waiting_line *entry;

	TAILQ_FOREACH(entry, &waiting, link)
		if (strcmp(entry->bank, bank) == 0)
			break;
	return entry;
}

static struct waiting_line *keep_line(const struct config_line *line,
				      const char bank[GPU_NAME_SIZE], struct error *err)
{
	const size_t text_size = strlen(line->text) + 1, path_size = strlen(line->path) + 1;
	struct waiting_line *entry = allocate(sizeof(*entry) + text_size + path_size, err);

	if (!entry)
		return NULL;
	memcpy(entry->bank, bank, GPU_NAME_SIZE);
	entry->line = *line;
	entry->line.text = memcpy(entry->strings, line->text, text_size);
	entry->line.path = memcpy(entry->strings + text_size, line->path, path_size);
	TAILQ_INSERT_TAIL(&waiting, entry, link);
	return entry;
}

int hotplug_defer(const struct config_line *line, struct error *err)
{
	char bank[GPU_NAME_SIZE];

	GUARD(&lock);
	if (!find_address(line->text, bank) || (!first_line_of(bank) && bank_exists(NULL, bank)))
		return 0;
	if (!keep_line(line, bank, err))
		return -1;
	if (bank_exists(NULL, bank))
		return fail(err, EAGAIN, "the line waits behind an earlier one for %s", bank);
	return fail(err, ENOENT, "there is no %s yet; the line waits for it", bank);
}

static void schedule_retry(struct waiting_line *entry)
{
	entry->retry_ns = clock_now_ns() + NS_PER_S;
	timer_arm(&retry_timer, entry->retry_ns);
}

bool hotplug_retry(const struct config_line *line, struct error *err)
{
	char bank[GPU_NAME_SIZE];

	if (err->code != ETIMEDOUT || !find_address(line->text, bank))
		return false;
	GUARD(&lock);
	struct waiting_line *entry = keep_line(line, bank, err);
	if (!entry)
		return false;
	schedule_retry(entry);
	error_set(err, ETIMEDOUT, "the driver of %s is not answering; the line waits for it", bank);
	return true;
}

void hotplug_print(struct text *out)
{
	const struct waiting_line *entry;

	GUARD(&lock);
	if (!TAILQ_EMPTY(&waiting))
		text_add(out, "# these lines wait for their GPUs\n");
	TAILQ_FOREACH(entry, &waiting, link)
		text_printf(out, "%s\n", entry->line.text);
}

/* A line stays in the list while it runs, which keeps its bank's later lines behind it. */
static struct waiting_line *next_ready_line(void)
{
	struct waiting_line *entry;

	TAILQ_FOREACH(entry, &waiting, link) {
		if (entry->running || !bank_exists(NULL, entry->bank) ||
		    first_line_of(entry->bank) != entry)
			continue;
		if (entry->retry_ns <= clock_now_ns())
			break;
		timer_arm(&retry_timer, entry->retry_ns);
	}
	return entry;
}

/* Returns false if the driver did not answer. */
static bool try_line(const struct config_line *line)
{
	struct error err;

	if (config_line_run(line, &err) == 0)
		return true;
	if (err.code == ETIMEDOUT)
		return false;
	config_line_report(line, &err);
	return true;
}

static void apply_ready_lines(void)
{
	GUARD(&lock);
	for (struct waiting_line *entry; (entry = next_ready_line());) {
		entry->running = true;
		running_lines++;
		pthread_mutex_unlock(&lock);
		const bool done = try_line(&entry->line);
		pthread_mutex_lock(&lock);
		entry->running = false;
		running_lines--;
		if (done) {
			TAILQ_REMOVE(&waiting, entry, link);
			free(entry);
		} else {
			schedule_retry(entry);
		}
	}
	pthread_cond_broadcast(&changed);
}

static void run_retry(struct timer *timer)
{
	(void)timer;
	apply_ready_lines();
}

/* A scan that fails may still have made some banks. */
static int scan(const char *device, struct error *err)
{
	const int result = tree_rescan(device, err);

	apply_ready_lines();
	return result;
}

int hotplug_rescan(struct error *err)
{
	thread_expect_delay();
	const int result = scan(NULL, err);
	GUARD(&lock);
	while (running_lines)
		pthread_cond_wait(&changed, &lock);
	return result;
}

static void run_announcement(struct timer *timer)
{
	struct announcement *announcement = CONTAINER_OF(timer, struct announcement, timer);
	struct error err;

	if (scan(announcement->device[0] ? announcement->device : NULL, &err) < 0)
		log_error("cannot look for new GPUs: %s; write rescan to the root ctl", err.text);
	free(announcement);
	GUARD(&lock);
	pending_scans--;
	pthread_cond_broadcast(&changed);
}

/* Each has its own timer, so that a card whose driver is slow delays no other card's bank. */
void hotplug_announce(const char *device)
{
	const size_t length = device ? strlen(device) : 0;
	struct announcement *announcement = calloc(1, sizeof(*announcement) + length + 1);

	if (!announcement) {
		log_error("no memory to look for new GPUs; write rescan to the root ctl");
		return;
	}
	announcement->timer.run = run_announcement;
	if (device)
		memcpy(announcement->device, device, length + 1);
	pthread_mutex_lock(&lock);
	pending_scans++;
	pthread_mutex_unlock(&lock);
	timer_arm(&announcement->timer, 0);
}

void hotplug_drop_lines(void)
{
	GUARD(&lock);
	while (running_lines)
		pthread_cond_wait(&changed, &lock);
	for (struct waiting_line *entry = TAILQ_FIRST(&waiting), *next; entry; entry = next) {
		next = TAILQ_NEXT(entry, link);
		free(entry);
	}
	TAILQ_INIT(&waiting);
}

void hotplug_finish(void)
{
	pthread_mutex_lock(&lock);
	while (pending_scans)
		pthread_cond_wait(&changed, &lock);
	pthread_mutex_unlock(&lock);
	timer_cancel(&retry_timer);
	hotplug_drop_lines();
}
