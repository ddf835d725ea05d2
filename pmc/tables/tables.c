#include "pmc/tables/tables.h"

#include "pmc/base/array.h"
#include "pmc/base/log.h"
#include "pmc/base/thread.h"
#include "pmc/event/memo.h"
#include "pmc/tables/entry.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

enum {
	MAX_NAMESAKES = 256, /* events of one name, for different PMUs */
	MAX_SHOWN_ERRORS = 20,
};

/* Where ./setup tables and the Debian package put them. */
static const char *const installed[] = { "/usr/local/share/pmcfs/pmu-events",
					 "/usr/share/pmcfs/pmu-events" };

struct shared_index {
	atomic_uint references;
	struct table_index index; /* immutable */
	pthread_mutex_t check_lock;
	bool is_checked;
	struct text entry_errors; /* as index.errors, once `is_checked` */
};

static char chosen_directory[PATH_MAX];
static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static struct shared_index *current;
static pthread_mutex_t metrics_lock = PTHREAD_MUTEX_INITIALIZER;
static struct table_metric *loaded_metrics;
static size_t metric_count;
static struct text metric_strings;

static bool has_mapfile(const char *directory)
{
	static const char *const architectures[] = { "x86", "arm64" };
	char path[PATH_MAX + 32];

	for (size_t i = 0; i < ARRAY_LEN(architectures); i++) {
		snprintf(path, sizeof(path), "%s/%s/mapfile.csv", directory, architectures[i]);
		if (access(path, F_OK) == 0)
			return true;
	}
	return false;
}

int tables_set_directory(const char *directory, struct error *err)
{
	if (!has_mapfile(directory))
		return fail(
			err, EINVAL,
			"%.200s has no x86/mapfile.csv or arm64/mapfile.csv; name the directory "
			"tools/perf/pmu-events/arch of Linux's source",
			directory);
	snprintf(chosen_directory, sizeof(chosen_directory), "%s", directory);
	return 0;
}

/* NULL if there is none. */
static const char *find_directory(void)
{
	for (size_t i = 0; i < ARRAY_LEN(installed) && !*chosen_directory; i++)
		if (has_mapfile(installed[i]))
			return installed[i];
	return *chosen_directory ? chosen_directory : NULL;
}

static void release(struct shared_index *shared)
{
	if (!shared || --shared->references > 0)
		return;
	index_free(&shared->index);
	text_free(&shared->entry_errors);
	free(shared);
}

/* The next of the NUL-terminated strings in a text. `after` is NULL at first. */
static const char *next_string(const struct text *text, const char *after)
{
	const char *next = after ? after + strlen(after) + 1 : text->data;

	return next && next < text->data + text->length ? next : NULL;
}

static void log_errors(const struct text *errors)
{
	for (const char *at = NULL; (at = next_string(errors, at));)
		log_error("%s", at);
}

static struct shared_index *build(const char *directory, struct error *err)
{
	struct shared_index *shared = allocate(sizeof(*shared), err);

	if (!shared)
		return NULL;
	shared->references = 1;
	pthread_mutex_init(&shared->check_lock, NULL);
	if (directory && index_build(&shared->index, directory, err) < 0) {
		release(shared);
		return NULL;
	}
	log_errors(&shared->index.errors);
	return shared;
}

/* Without tables, the index is empty. */
static struct shared_index *acquire(struct error *err)
{
	thread_expect_delay();
	const char *directory = find_directory();
	GUARD(&index_lock);
	if (!current || current->index.directory != directory ||
	    !index_is_current(&current->index)) {
		struct shared_index *fresh = build(directory, err);

		if (!fresh)
			return NULL;
		if (current)
			memos_expire();
		release(current);
		current = fresh;
	}
	current->references++;
	return current;
}

int tables_refresh(struct error *err)
{
	struct shared_index *shared = acquire(err);
	const int result = shared ? 0 : -1;

	release(shared);
	return result;
}

int tables_find(const char *name, struct table_event **events, struct error *err)
{
	struct shared_index *shared = acquire(err);
	int count = shared ? 0 : -1;

	*events = NULL;
	for (const struct index_row *row = NULL;
	     count >= 0 && (row = index_find(&shared->index, name, 0, row));) {
		if (count == MAX_NAMESAKES)
			count = fail(err, EIO, "%s: more than %d events are called %.100s",
				     shared->index.files[row->file].path, MAX_NAMESAKES, name);
		else if (!ARRAY_GROW(*events, (size_t)count))
			count = fail_memory(err);
		else if (entry_event(&shared->index, row, &(*events)[count++], NULL, err) < 0)
			count = -1;
	}
	release(shared);
	return count;
}

/* "_3", "3" or the hex address of a device, as in ali_drw_21000. */
static bool is_instance_suffix(const char *suffix)
{
	const size_t hex = *suffix == '_' ? strspn(suffix + 1, "0123456789abcdef") : 0;

	return !suffix[strspn(suffix, "0123456789_")] || (hex > 2 && !suffix[1 + hex]);
}

/* A comma in a unit stands for a number and an underscore: hisi_sccl,ddrc is hisi_sccl1_ddrc0. */
static bool is_unit_of(const char *unit, const char *pmu)
{
	const char *last_word = strrchr(unit, '_');

	if (last_word && isdigit((unsigned char)last_word[1]))
		return strcmp(unit, pmu) == 0;
	for (; *unit; unit++, pmu++) {
		if (*unit == ',')
			pmu += strspn(pmu, "0123456789");
		if (*pmu != (*unit == ',' ? '_' : *unit))
			return false;
	}
	return is_instance_suffix(pmu);
}

int table_event_is_on(const struct table_event *event, const char *pmu, struct error *err)
{
	if (*event->pmu && !is_unit_of(event->pmu, pmu))
		return 0;
	if (*event->pmu)
		return *event->compat ? compat_matches(event->compat, pmu, err) : 1;
	const int cores = pmus_count_cores(err);
	for (int core = 0; core < cores && core < 64; core++)
		if (event->cores >> core & 1 && strcmp(pmu_core_name((size_t)core), pmu) == 0)
			return 1;
	return cores < 0 ? -1 : 0;
}

int tables_for_each_event(table_event_visitor *visit, void *context, struct error *err)
{
	struct shared_index *shared = acquire(err);
	struct text description = { 0 };
	struct table_event event;
	int result = shared ? 0 : -1;

	for (size_t i = 0; result == 0 && i < shared->index.row_count; i++) {
		const struct index_row *row = &shared->index.rows[i];

		if (row->flags)
			continue;
		if (entry_event(&shared->index, row, &event, &description, err) == 0)
			result = visit(&event, description.data, context, err);
		else if (is_shortage(err->code))
			result = -1;
	}
	text_free(&description);
	release(shared);
	return result;
}

int tables_for_each_name(event_visitor *visit, void *context, struct error *err)
{
	struct shared_index *shared = acquire(err);

	if (!shared)
		return -1;
	const struct table_index *index = &shared->index;
	for (size_t i = 0; i < index->row_count; i++) {
		const char *name = index->names.data + index->rows[i].name;

		if (index_find(index, name, 0, NULL) == &index->rows[i])
			visit(&(struct event_listing){ name, "vendor", "", "", false }, context);
	}
	release(shared);
	return 0;
}

static int load_metrics(const struct table_index *index, struct error *err)
{
	const char *at = NULL;
	size_t count = 0;

	text_free(&metric_strings);
	for (size_t i = 0; i < index->row_count; i++) {
		const int added =
			index->rows[i].flags == ROW_METRIC
				? entry_metric(index, &index->rows[i], &metric_strings, err)
				: 0;

		if (added < 0 && is_shortage(err->code))
			return -1;
		count += added > 0;
	}
	if (count > 0 && !(loaded_metrics = allocate(count * sizeof(*loaded_metrics), err)))
		return -1;
	for (; metric_count < count; metric_count++) {
		struct table_metric *metric = &loaded_metrics[metric_count];
		const char **const members[] = {
			&metric->name,	     &metric->pmu,	   &metric->expression,
			&metric->threshold,  &metric->groups,	   &metric->scale_unit,
			&metric->constraint, &metric->description,
		};

		for (size_t i = 0; i < ARRAY_LEN(members); i++)
			*members[i] = at = next_string(&metric_strings, at);
	}
	return 0;
}

/* Banks keep pointers into the metrics, so once there are some they stay as they are. */
int tables_metrics(const struct table_metric **metrics, size_t *count, struct error *err)
{
	int result = 0;

	thread_lock(&metrics_lock);
	if (metric_count == 0) {
		struct shared_index *shared = acquire(err);

		result = shared ? load_metrics(&shared->index, err) : -1;
		release(shared);
	}
	*metrics = loaded_metrics;
	*count = metric_count;
	pthread_mutex_unlock(&metrics_lock);
	return result;
}

bool tables_cpuid_matches(const char *id)
{
	char own[MAX_CPUID + 1];
	struct error ignored;

	return cpuid_read(NULL, own, &ignored) == 0 && cpuid_matches(id, own, &ignored) > 0;
}

const char *tables_remedy(void)
{
	struct error ignored;
	struct shared_index *shared = acquire(&ignored);
	const char *remedy = NULL;

	if (shared && !shared->index.directory)
		remedy = "install the package pmcfs-tables, or run ./setup tables";
	else if (shared && shared->index.models.length == 0)
		remedy = "mount with -o events= and the tables of a Linux that knows this CPU";
	release(shared);
	return remedy;
}

bool tables_are_incomplete(struct error *why)
{
	struct shared_index *shared = acquire(why);
	const char *first = shared ? next_string(&shared->index.errors, NULL) : NULL;
	const bool incomplete = !shared || first;

	if (first)
		error_set(why, EIO, "%s", first);
	release(shared);
	return incomplete;
}

/* Parses every entry, once. */
static int check_entries(struct shared_index *shared, struct error *err)
{
	const struct table_index *index = &shared->index;
	struct text strings = { 0 };
	struct table_event event;
	int result = 0;

	GUARD(&shared->check_lock);
	if (shared->is_checked)
		return 0;
	text_free(&shared->entry_errors);
	for (size_t i = 0, shown = 0; i < index->row_count && shown < MAX_SHOWN_ERRORS; i++) {
		const struct index_row *row = &index->rows[i];

		text_clear(&strings);
		if (row->flags & ROW_STANDARD ||
		    (row->flags ? entry_metric(index, row, &strings, err)
				: entry_event(index, row, &event, NULL, err)) >= 0)
			continue;
		if ((result = is_shortage(err->code) ? -1 : 0) < 0)
			break;
		text_append(&shared->entry_errors, err->text, strlen(err->text) + 1);
		shown++;
	}
	text_free(&strings);
	if (result < 0 || shared->entry_errors.failed)
		return result < 0 ? -1 : fail_memory(err);
	log_errors(&shared->entry_errors);
	shared->is_checked = true;
	return 0;
}

static void print_errors(const struct text *errors, struct text *out)
{
	for (const char *at = NULL; (at = next_string(errors, at));) {
		text_add(out, "tables_error ");
		text_add_printable(out, at);
		text_add(out, "\n");
	}
}

int tables_describe(struct text *out, struct error *err)
{
	struct shared_index *shared = acquire(err);

	if (!shared || check_entries(shared, err) < 0) {
		release(shared);
		return -1;
	}
	text_add(out, "tables ");
	if (shared->index.models.length > 0) {
		text_add_field(out, shared->index.directory, ' ');
		text_add(out, " ");
		text_add_printable(out, shared->index.models.data);
	}
	text_add(out, shared->index.models.length > 0 ? "\n" : "none\n");
	print_errors(&shared->index.errors, out);
	print_errors(&shared->entry_errors, out);
	release(shared);
	return 0;
}

void tables_finish(void)
{
	release(current);
	current = NULL;
	free(loaded_metrics);
	loaded_metrics = NULL;
	metric_count = 0;
	text_free(&metric_strings);
}
