#include "fs/ctl/hotplug.h"

#include "fs/ctl/load.h"
#include "fs/tree/create.h"
#include "fs/tree/stage.h"
#include "gpu/gpu.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/log.h"
#include "pmc/base/state.h"
#include "pmc/base/thread.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/*
 * How long a pass over the files waits for GPUs' lines. The total outlasts a usual start of NVML.
 * Once it is spent, a card that answers promptly still gets its lines in the files' order.
 */
#define TOTAL_PATIENCE_NS (3 * NS_PER_S)
#define LEAST_PATIENCE_NS (NS_PER_S / 4)
/* Nothing announces that NVML has become ready, and a start that fails is not cheap. */
#define UNREADY_RETRY_NS (10 * NS_PER_S)

/* Each runs on its own timer, so that a slow driver delays only its own card's lines. */
struct waiting_line {
	TAILQ_ENTRY(waiting_line) link;
	char bank[GPU_NAME_SIZE];
	enum {
		LINE_HELD, /* there is no bank, its card is not ready, or an earlier line waits */
		LINE_STARTED,
		LINE_RETRYING,
	} state;
	bool is_logged; /* that its card is not ready */
	struct timer timer;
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
static unsigned pending_scans;
static bool dropping; /* no line starts, and only hotplug_drop_lines frees one */
/* By number, the GPUs that the last trial of the files found unready. Trials do not overlap. */
static bool set_aside[10000];

bool hotplug_address(const char *text, char bank[GPU_NAME_SIZE])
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

static bool is_unready(const char *bank, struct error *why)
{
	struct dir *dir = stage_find(NULL, bank);
	const bool result = dir && gpu_is_unready(bank_source(dir->bank), why);

	dir_unref(dir);
	return result;
}

static bool blames_card(const struct error *err)
{
	return err->code == ETIMEDOUT || err->code == ENODEV;
}

static bool *aside_flag(const char bank[GPU_NAME_SIZE])
{
	return &set_aside[strtoul(bank + strlen("gpu"), NULL, 10)];
}

void hotplug_begin_trial(void)
{
	memset(set_aside, 0, sizeof(set_aside));
}

bool hotplug_is_set_aside(const char *path)
{
	return fnmatch("gpu[0-9][0-9][0-9][0-9]", path, 0) == 0 && *aside_flag(path);
}

bool hotplug_would_wait(const struct stage *stage, const char *text)
{
	char bank[GPU_NAME_SIZE];

	return hotplug_address(text, bank) && (*aside_flag(bank) || !bank_exists(stage, bank));
}

bool hotplug_set_aside(const char *text, const struct error *failure)
{
	char bank[GPU_NAME_SIZE];
	struct error why;

	if (!hotplug_address(text, bank) ||
	    !(failure ? blames_card(failure) : is_unready(bank, &why)))
		return false;
	log_error("%s is not ready, so its lines are checked as for any card: %s", bank,
		  failure ? failure->text : why.text);
	*aside_flag(bank) = true;
	return true;
}

static struct waiting_line *first_line_of(const char *bank)
{
	struct waiting_line *entry;

	TAILQ_FOREACH(entry, &waiting, link)
		if (strcmp(entry->bank, bank) == 0)
			break;
	return entry;
}

static void transfer_line(struct state_io *io, struct config_line *line)
{
	state_string(io, (char **)&line->path);
	state_string(io, (char **)&line->text);
	STATE(io, line->number, line->restoring, line->needs_card);
}

static void save_lines(struct state_io *io, void *unused)
{
	struct waiting_line *entry;

	(void)unused;
	TAILQ_FOREACH(entry, &waiting, link)
		transfer_line(io, &entry->line);
}

static void record_lines(void)
{
	state_save(RECORD_WAITING_LINES, 0, save_lines, NULL);
}

static void start_first_line(const char *bank)
{
	struct waiting_line *entry = first_line_of(bank);

	if (entry && entry->state == LINE_HELD && !dropping && bank_exists(NULL, bank)) {
		entry->state = LINE_STARTED;
		timer_arm(&entry->timer, 0);
	}
}

static void start_lines(struct timer *unused)
{
	const struct waiting_line *entry;

	(void)unused;
	GUARD(&lock);
	TAILQ_FOREACH(entry, &waiting, link)
		start_first_line(entry->bank);
}

static struct timer unready_timer = { .run = start_lines };

/* Returns false, with the cause, if the line must go on waiting. */
static bool try_line(const struct waiting_line *entry, struct error *err)
{
	const struct config_line *line = &entry->line;

	if (!line->needs_card && config_line_run(line, err) == 0)
		return true;
	if ((!line->needs_card && blames_card(err)) || is_unready(entry->bank, err))
		return false;
	/* The card may have become ready since a first try. */
	if (config_line_run(line, err) == 0)
		return true;
	if (blames_card(err))
		return false;
	config_line_report(line, err);
	return true;
}

/* A line stays in the list while it runs, which keeps its bank's later lines behind it. */
static void run_line(struct timer *timer)
{
	struct waiting_line *entry = CONTAINER_OF(timer, struct waiting_line, timer);
	struct error why;

	GUARD(&lock);
	if (dropping)
		return;
	pthread_mutex_unlock(&lock);
	const bool is_done = try_line(entry, &why);
	pthread_mutex_lock(&lock);
	pthread_cond_broadcast(&changed);
	if (dropping)
		return;
	if (!is_done && why.code != ETIMEDOUT) {
		if (!entry->is_logged)
			log_error("%s is not ready, so its lines wait: %s", entry->bank, why.text);
		entry->is_logged = true;
		entry->state = LINE_HELD;
		timer_arm(&unready_timer, clock_now_ns() + UNREADY_RETRY_NS);
		return;
	}
	if (!is_done) {
		entry->state = LINE_RETRYING;
		timer_arm(timer, clock_now_ns() + NS_PER_S);
		return;
	}
	TAILQ_REMOVE(&waiting, entry, link);
	record_lines();
	start_first_line(entry->bank);
	free(entry);
}

static int keep_line(const struct config_line *line, const char bank[GPU_NAME_SIZE],
		     struct error *err)
{
	const size_t text_size = strlen(line->text) + 1, path_size = strlen(line->path) + 1;
	struct waiting_line *entry = allocate(sizeof(*entry) + text_size + path_size, err);

	if (!entry)
		return -1;
	memcpy(entry->bank, bank, GPU_NAME_SIZE);
	entry->timer.run = run_line;
	entry->line = *line;
	entry->line.text = memcpy(entry->strings, line->text, text_size);
	entry->line.path = memcpy(entry->strings + text_size, line->path, path_size);
	TAILQ_INSERT_TAIL(&waiting, entry, link);
	record_lines();
	return 0;
}

static void load_lines(struct state_io *io, void *unused)
{
	char bank[GPU_NAME_SIZE];
	struct error err;

	(void)unused;
	while (io->next < io->end) {
		struct config_line line = { 0 };

		transfer_line(io, &line);
		hotplug_address(line.text, bank);
		if (keep_line(&line, bank, &err) < 0)
			state_refuse(&err);
		free((char *)line.path);
		free((char *)line.text);
	}
}

void hotplug_adopt(void)
{
	state_load(RECORD_WAITING_LINES, 0, load_lines, NULL);
	timer_arm(&unready_timer, 0);
	/* The earlier daemon may have taken an announcement, and not yet acted on it. */
	hotplug_announce(NULL);
}

void hotplug_save(void)
{
	GUARD(&lock);
	record_lines();
}

/* Whether a line of this bank, or of any for NULL, is on its first try. */
static bool has_started_line(const char *bank)
{
	const struct waiting_line *entry;

	TAILQ_FOREACH(entry, &waiting, link)
		if (entry->state == LINE_STARTED && (!bank || strcmp(entry->bank, bank) == 0))
			return true;
	return false;
}

static void await_line(const char *bank, uint64_t *waited_ns)
{
	const uint64_t start = clock_now_ns();
	const bool is_spent = *waited_ns + LEAST_PATIENCE_NS > TOTAL_PATIENCE_NS;
	const struct timespec limit = clock_timespec(
		start + (is_spent ? LEAST_PATIENCE_NS : TOTAL_PATIENCE_NS - *waited_ns));

	while (has_started_line(bank) &&
	       pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &limit) == 0)
		continue;
	*waited_ns += clock_now_ns() - start;
}

int hotplug_run(const struct config_line *line, uint64_t *waited_ns, struct error *err)
{
	char bank[GPU_NAME_SIZE];

	hotplug_address(line->text, bank);
	GUARD(&lock);
	const bool is_behind = first_line_of(bank) != NULL;
	if (keep_line(line, bank, err) < 0)
		return -1;
	if (!bank_exists(NULL, bank))
		return fail(err, ENOENT, "there is no %s yet; the line waits for it", bank);
	if (is_behind)
		return fail(err, EAGAIN, "the line waits behind an earlier one for %s", bank);
	start_first_line(bank);
	await_line(bank, waited_ns);
	if (!first_line_of(bank))
		return 0;
	if (first_line_of(bank)->state == LINE_HELD)
		return fail(err, EAGAIN, "%s is not ready; the line waits for it", bank);
	return fail(err, ETIMEDOUT, "the driver of %s is not answering; the line waits for it",
		    bank);
}

/* The `clear` stands in for the reload's own edit, which would have removed what the files lack. */
void hotplug_queue_clears(void)
{
	char bank[GPU_NAME_SIZE], text[GPU_NAME_SIZE + sizeof(" clear; nolabel")];
	const struct config_line line = { "reload", .text = text, .needs_card = true };
	struct error err;

	GUARD(&lock);
	for (unsigned i = 0; i < ARRAY_LEN(set_aside); i++) {
		if (!set_aside[i])
			continue;
		snprintf(bank, sizeof(bank), "gpu%04u", i);
		snprintf(text, sizeof(text), "%s clear; nolabel", bank);
		if (keep_line(&line, bank, &err) < 0)
			log_error("%s: %s", bank, err.text);
		start_first_line(bank);
	}
}

size_t hotplug_count_lines(void)
{
	const struct waiting_line *entry;
	size_t count = 0;

	GUARD(&lock);
	TAILQ_FOREACH(entry, &waiting, link)
		count += !entry->line.needs_card;
	return count;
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

/* A scan that fails may still have made some banks. */
static int scan(const char *device, struct error *err)
{
	const int result = tree_rescan(device, err);

	start_lines(NULL);
	return result;
}

int hotplug_rescan(struct error *err)
{
	thread_expect_delay();
	const int result = scan(NULL, err);
	GUARD(&lock);
	while (has_started_line(NULL))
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
	dropping = true;
	for (struct waiting_line *entry; (entry = TAILQ_FIRST(&waiting));) {
		pthread_mutex_unlock(&lock);
		timer_cancel(&entry->timer);
		pthread_mutex_lock(&lock);
		TAILQ_REMOVE(&waiting, entry, link);
		free(entry);
	}
	dropping = false;
	record_lines();
	pthread_cond_broadcast(&changed);
}

void hotplug_finish(void)
{
	pthread_mutex_lock(&lock);
	while (pending_scans)
		pthread_cond_wait(&changed, &lock);
	pthread_mutex_unlock(&lock);
	hotplug_drop_lines();
	timer_cancel(&unready_timer);
}
