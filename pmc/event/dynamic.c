/*
 * A daemon's probes are in the trace system pmcfs_N, and it holds an OFD lock on byte N of
 * dynamic_events. So an unlocked N was left by a crash, in whatever PID namespace.
 */

#include "pmc/event/dynamic.h"

#include "pmc/base/clock.h"
#include "pmc/base/number.h"
#include "pmc/base/thread.h"
#include "pmc/event/tracefs.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#define CONTROL_FILE "dynamic_events"

struct probe {
	struct probe_place place;
	char tracepoint[64]; /* SYSTEM/NAME */
	uint64_t id;
	void *page; /* see map_probed_page, or NULL */
	unsigned users;
	LIST_ENTRY(probe) link;
};

/* Held across tracefs writes, which the kernel serialises anyway. Covers these variables. */
static pthread_mutex_t control_lock = PTHREAD_MUTEX_INITIALIZER;
static int control = -1;
static bool orphans_removed;
static uint64_t system_number, probes_made;

/* Covers `users`. To change the list take control_lock, then this; to read it, either. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, probe) probes;

static struct flock byte_lock(uint64_t number)
{
	return (struct flock){ .l_type = F_WRLCK, .l_start = (off_t)number, .l_len = 1 };
}

/* Fails with EBUSY while any perf event or tracer has the tracepoint open. */
static bool remove_tracepoint(const char *tracepoint)
{
	char line[256];
	const int length = snprintf(line, sizeof(line), "-:%.200s\n", tracepoint);

	return write(control, line, (size_t)length) == length || errno == ENOENT;
}

static struct probe *find_probe(const char *tracepoint)
{
	struct probe *probe = LIST_FIRST(&probes);

	while (probe && strcmp(probe->tracepoint, tracepoint) != 0)
		probe = LIST_NEXT(probe, link);
	return probe;
}

static void transfer_system(struct state_io *io, void *unused)
{
	(void)unused;
	state_fd(io, &control);
	STATE(io, system_number, probes_made);
}

/* A line is like "p:pmcfs_7/probe_1 /bin/sh:0x1000". */
static int collect_orphan(char *line, void *context, struct error *err)
{
	char *tracepoint = strchr(line, ':');
	uint64_t number;

	(void)err;
	const char *end =
		tracepoint ? number_scan_after(++tracepoint, PROBE_SYSTEM_PREFIX, &number) : NULL;
	if (!end || *end != '/')
		return 0;
	struct flock held = byte_lock(number);
	*strchrnul(tracepoint, ' ') = '\0';
	/* The daemon's own lock is no obstacle, so this finds what a predecessor left too. */
	if (find_probe(tracepoint))
		return 0;
	if (fcntl(control, F_OFD_GETLK, &held) == 0 && held.l_type == F_UNLCK)
		text_append(context, tracepoint, strlen(tracepoint) + 1);
	return 0;
}

/* A busy orphan is left for the next daemon. A failed read is retried with the next probe. */
static void remove_orphans(void)
{
	struct text orphans = { 0 };
	struct error ignored;

	orphans_removed =
		tracefs_for_each_line(CONTROL_FILE, collect_orphan, &orphans, &ignored) == 0 &&
		!orphans.failed;
	for (size_t at = 0; at < orphans.length; at += strlen(orphans.data + at) + 1)
		remove_tracepoint(orphans.data + at);
	text_free(&orphans);
}

static int open_control(struct error *err)
{
	char path[PATH_MAX];

	if (tracefs_locate(path, CONTROL_FILE, err) < 0)
		return -1;
	/* O_TRUNC would remove every probe on the machine. */
	control = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	if (control < 0)
		return errno == ENOENT
			       ? fail(err, EOPNOTSUPP, "this kernel was built without probes")
			       : fail_errno(err, "cannot make probes in %s", path);
	system_number = clock_now_ns();
	struct flock own = byte_lock(system_number);
	if (fcntl(control, F_OFD_SETLK, &own) < 0) {
		error_set_errno(err, "cannot lock %s", path);
		close(control);
		return control = -1;
	}
	orphans_removed = false;
	return 0;
}

static int add_tracepoint(struct probe *probe, const char *name, struct error *err)
{
	char line[MAX_PROBE_KEY + 128];

	snprintf(probe->tracepoint, sizeof(probe->tracepoint), PROBE_SYSTEM_PREFIX "%ju/probe_%ju",
		 (uintmax_t)system_number, (uintmax_t)++probes_made);
	state_save(RECORD_PROBES, 0, transfer_system, NULL);
	const int length =
		snprintf(line, sizeof(line), "%c:%s %s\n", probe->place.on_return ? 'r' : 'p',
			 probe->tracepoint, probe->place.where);
	if (write(control, line, (size_t)length) != length) {
		error_set_errno(err, "the kernel cannot place %.200s", name);
		if (err->code == ENOENT || err->code == EILSEQ)
			err->code = EINVAL;
		return -1;
	}
	const int found = tracefs_read_id(probe->tracepoint, &probe->id, err);
	if (found > 0)
		return 0;
	remove_tracepoint(probe->tracepoint);
	return found < 0 ? -1 : fail(err, EIO, "the probe for %.200s vanished from tracefs", name);
}

/*
 * The kernel decodes a uprobe's instruction only once the file is mapped. A failure at a later mmap
 * is silent, and the count stays 0. Mapping the page here makes perf_event_open fail instead.
 */
static int map_probed_page(struct probe *probe, const char *name, struct error *err)
{
	const uint64_t offset = probe->place.offset - probe->place.offset % (uint64_t)getpagesize();

	if (probe->place.file < 0)
		return 0;
	void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, probe->place.file, (off_t)offset);
	if (page == MAP_FAILED)
		return fail_errno(err, "cannot map the file of %.200s", name);
	probe->page = page;
	return 0;
}

static void probe_free(struct probe *probe)
{
	if (probe->page)
		munmap(probe->page, 1);
	free(probe);
}

static void link_probe(struct probe *probe)
{
	GUARD(&list_lock);
	LIST_INSERT_HEAD(&probes, probe, link);
}

/* Returns the existing probe at `place` with one more user, or NULL. */
static struct probe *share_probe(const struct probe_place *place)
{
	struct probe *probe;

	GUARD(&list_lock);
	LIST_FOREACH(probe, &probes, link)
		if (probe->place.on_return == place->on_return &&
		    strcmp(probe->place.key, place->key) == 0) {
			probe->users++;
			break;
		}
	return probe;
}

static struct probe *create_probe(const struct probe_place *place, const char *name,
				  struct error *err)
{
	if (control < 0 && open_control(err) < 0)
		return NULL;
	if (!orphans_removed)
		remove_orphans();
	struct probe *probe = allocate(sizeof(*probe), err);
	if (!probe)
		return NULL;
	*probe = (struct probe){ .place = *place, .users = 1 };
	if (map_probed_page(probe, name, err) < 0 || add_tracepoint(probe, name, err) < 0) {
		probe_free(probe);
		return NULL;
	}
	link_probe(probe);
	return probe;
}

static struct probe *acquire(const struct probe_place *place, const char *name, struct error *err)
{
	struct probe *probe = share_probe(place);

	if (probe)
		return probe;
	GUARD(&control_lock);
	probe = share_probe(place); /* Another thread may have created it meanwhile. */
	if (!probe)
		probe = create_probe(place, name, err);
	return probe;
}

/* A probe that another program has open stays in the list, to be reused or removed later. */
static void remove_unused(bool free_if_busy)
{
	for (struct probe *probe = LIST_FIRST(&probes), *next; probe; probe = next) {
		next = LIST_NEXT(probe, link);
		pthread_mutex_lock(&list_lock);
		const bool unused = probe->users == 0;
		if (unused)
			LIST_REMOVE(probe, link);
		pthread_mutex_unlock(&list_lock);
		if (unused && (remove_tracepoint(probe->tracepoint) || free_if_busy))
			probe_free(probe);
		else if (unused)
			link_probe(probe);
	}
}

/* event->detail is a NULL-terminated array of the probes that the event uses. */
static void release(void *detail)
{
	bool was_last = false;

	pthread_mutex_lock(&list_lock);
	for (struct probe **probe = detail; *probe; probe++)
		was_last |= --(*probe)->users == 0;
	pthread_mutex_unlock(&list_lock);
	free(detail);
	if (!was_last)
		return;
	pthread_mutex_lock(&control_lock);
	remove_unused(false);
	pthread_mutex_unlock(&control_lock);
}

int dynamic_add_parts(struct event *event, const struct probe_place *places, size_t count,
		      struct error *err)
{
	struct probe **used = allocate((count + 1) * sizeof(struct probe *), err);

	if (!used)
		return -1;
	event->detail = used;
	event->release = release;
	event->flags |= EVENT_TRACEPOINT;
	for (size_t i = 0; i < count; i++) {
		used[i] = acquire(&places[i], event->name, err);
		if (!used[i] ||
		    !event_add_part(event, "tracepoint", PERF_TYPE_TRACEPOINT, used[i]->id, err))
			return -1;
	}
	return 0;
}

void dynamic_finish(void)
{
	GUARD(&control_lock);
	if (control >= 0) {
		remove_unused(true);
		if (!orphans_removed)
			remove_orphans();
		state_drop(RECORD_PROBES, 0);
		close(control);
		control = -1;
	}
}

static void transfer_probe(struct state_io *io, struct probe *probe)
{
	STATE(io, probe->place.on_return, probe->id);
	STATE_CHARS(io, probe->place.key);
	STATE_CHARS(io, probe->tracepoint);
}

static struct probe *load_probe(struct state_io *io)
{
	struct probe loaded = { .place.file = -1 };

	transfer_probe(io, &loaded);
	struct probe *probe = find_probe(loaded.tracepoint);
	if (!probe) {
		probe = memcpy(state_allocate(sizeof(*probe)), &loaded, sizeof(loaded));
		link_probe(probe);
	}
	probe->users++;
	return probe;
}

void dynamic_transfer_parts(struct state_io *io, struct event *event)
{
	if (io->loading) {
		event->detail = state_allocate((event->part_count + 1) * sizeof(struct probe *));
		event->release = release;
	}
	struct probe **used = event->detail;
	for (size_t i = 0; i < event->part_count; i++)
		if (io->loading)
			used[i] = load_probe(io);
		else
			transfer_probe(io, used[i]);
}

void dynamic_save(void)
{
	GUARD(&control_lock);
	state_save(RECORD_PROBES, 0, transfer_system, NULL);
}

void dynamic_adopt(void)
{
	state_load(RECORD_PROBES, 0, transfer_system, NULL);
}
