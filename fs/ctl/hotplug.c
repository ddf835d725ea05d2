#include "fs/ctl/hotplug.h"

#include "fs/ctl/load.h"
#include "fs/tree/create.h"
#include "fs/tree/tree.h"
#include "pmc/base/array.h"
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

static bool find_address(const char *text, char bank[GPU_NAME_SIZE])
{
	text += strspn(text, " \t");
	if (skip_prefix(text, "./"))
		text += 2;
	snprintf(bank, GPU_NAME_SIZE, "%s", text);
	return fnmatch("gpu[0-9][0-9][0-9][0-9][/ \t]*", text, 0) == 0;
}

static bool bank_exists(const char *bank)
{
	struct dir *dir = tree_find(bank);
	const bool exists = dir != NULL;

	dir_unref(dir);
	return exists;
}

static struct waiting_line *first_line_of(const char *bank)
{
	struct waiting_line *entry;

	TAILQ_FOREACH(entry, &waiting, link)
		if (strcmp(entry->bank, bank) == 0)
			break;
	return entry;
}

int hotplug_defer(const struct config_line *line, struct error *err)
{
	char bank[GPU_NAME_SIZE];

	GUARD(&lock);
	if (!find_address(line->text, bank) || (!first_line_of(bank) && bank_exists(bank)))
		return 0;
	const size_t text_size = strlen(line->text) + 1, path_size = strlen(line->path) + 1;
	struct waiting_line *entry = allocate(sizeof(*entry) + text_size + path_size, err);
	if (!entry)
		return -1;
	memcpy(entry->bank, bank, sizeof(bank));
	entry->line = *line;
	entry->line.text = memcpy(entry->strings, line->text, text_size);
	entry->line.path = memcpy(entry->strings + text_size, line->path, path_size);
	TAILQ_INSERT_TAIL(&waiting, entry, link);
	return fail(err, ENOENT, "there is no %s yet; the line waits for it", bank);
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

	TAILQ_FOREACH(entry, &waiting, link)
		if (!entry->running && bank_exists(entry->bank) &&
		    first_line_of(entry->bank) == entry)
			break;
	return entry;
}

static void apply_ready_lines(void)
{
	GUARD(&lock);
	for (struct waiting_line *entry; (entry = next_ready_line());) {
		entry->running = true;
		running_lines++;
		pthread_mutex_unlock(&lock);
		config_line_apply(&entry->line);
		pthread_mutex_lock(&lock);
		TAILQ_REMOVE(&waiting, entry, link);
		free(entry);
		running_lines--;
	}
	pthread_cond_broadcast(&changed);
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

void hotplug_finish(void)
{
	GUARD(&lock);
	while (pending_scans)
		pthread_cond_wait(&changed, &lock);
	for (struct waiting_line *entry = TAILQ_FIRST(&waiting), *next; entry; entry = next) {
		next = TAILQ_NEXT(entry, link);
		free(entry);
	}
	TAILQ_INIT(&waiting);
}
