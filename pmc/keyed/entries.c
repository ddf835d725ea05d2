#include "pmc/keyed/entries.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/param.h>

/* A task still runs for a moment after sched_process_exit. */
#define SETTLE_NS (20 * NS_PER_MS)

enum {
	/* The kernel copies whole buckets, so this must exceed the longest. */
	BATCH = 256,
	ROOMY_ROWS = MAX_KEYS / 4 * 3,
	MIN_ROOM = MAX_KEYS / 32,
};

/* Appends all of a hash map's keys and values. */
static int read_map(int map, size_t key_size, size_t value_size, struct text *keys,
		    struct text *values, struct error *err)
{
	__u32 position, *from = NULL;

	for (bool more = true; more; from = &position) {
		__u32 count = BATCH;

		if (!text_reserve(keys, BATCH * key_size) ||
		    !text_reserve(values, BATCH * value_size))
			return fail_memory(err);
		more = bpf_map_lookup_batch(map, from, &position, keys->data + keys->length,
					    values->data + values->length, &count, NULL) == 0;
		if (!more && errno != ENOENT)
			return fail_errno(err, "cannot read the rows of a BPF map");
		keys->length += count * key_size;
		values->length += count * value_size;
	}
	return 0;
}

static void add_path(struct text *out, const struct cgroup_name *name)
{
	size_t end = MIN(name->length, sizeof(name->names));

	text_add(out, name->is_cut ? ".../" : end ? "" : ".");
	while (end > 0) {
		const char *before = memrchr(name->names, '\0', end - 1);
		const size_t start = before ? (size_t)(before + 1 - name->names) : 0;

		text_append(out, name->names + start, end - 1 - start);
		text_add(out, start ? "/" : "");
		end = start;
	}
}

static bool add_owner(struct entries *entries, bool is_cgroup, const void *key, const void *value)
{
	const struct cgroup_name *cgroup = value;
	const struct task_name *task = value;
	struct task_id id = { 0 };

	memcpy(&id, key, is_cgroup ? sizeof(id.number) : sizeof(id));
	struct owner *owner = pairmap_add(is_cgroup ? &entries->cgroups : &entries->tasks,
					  id.number, id.start_ns);
	if (!owner)
		return false;
	*owner =
		(struct owner){ id, is_cgroup ? cgroup->gone_ns : task->gone_ns,
				entries->names.length, .is_ready = !is_cgroup || cgroup->is_ready };
	owner->twins_gone_ns = owner->gone_ns;
	if (is_cgroup)
		add_path(&entries->names, cgroup);
	else
		text_append(&entries->names, task->comm, strnlen(task->comm, COMM_BYTES));
	text_append(&entries->names, "", 1);
	return !entries->names.failed;
}

static int read_owners(struct entries *entries, int map, bool of_cgroups, struct error *err)
{
	const size_t key_size = of_cgroups ? sizeof(__u64) : sizeof(struct task_id);
	const size_t value_size =
		of_cgroups ? sizeof(struct cgroup_name) : sizeof(struct task_name);
	struct text keys = { 0 }, values = { 0 };
	int result = read_map(map, key_size, value_size, &keys, &values, err);

	for (size_t i = 0; result == 0 && i < keys.length / key_size; i++)
		if (!add_owner(entries, of_cgroups, keys.data + i * key_size,
			       values.data + i * value_size))
			result = fail_memory(err);
	text_free(&keys);
	text_free(&values);
	return result;
}

static int compare_paths(const void *left, const void *right, void *names)
{
	const struct owner *const *a = left, *const *b = right;

	return strcmp((char *)names + (*a)->name, (char *)names + (*b)->name);
}

static int find_twins(struct entries *entries, struct error *err)
{
	const size_t count = entries->cgroups.count;
	struct owner **sorted = allocate((count + 1) * sizeof(struct owner *), err);

	if (!sorted)
		return -1;
	for (size_t i = 0, position = 0; i < count; i++)
		sorted[i] = pairmap_next(&entries->cgroups, &position);
	qsort_r(sorted, count, sizeof(struct owner *), compare_paths, entries->names.data);
	for (size_t first = 0, end; first < count; first = end) {
		uint64_t gone_ns = 0;

		for (end = first; end < count && compare_paths(&sorted[first], &sorted[end],
							       entries->names.data) == 0;
		     end++)
			gone_ns = MAX(gone_ns, sorted[end]->gone_ns ? sorted[end]->gone_ns : NEVER);
		entries->has_twins |= end > first + 1;
		for (size_t i = first; i < end; i++) {
			sorted[i]->first_twin = sorted[first]->id.number;
			sorted[i]->twins_gone_ns = gone_ns == NEVER ? 0 : gone_ns;
		}
	}
	free(sorted);
	return 0;
}

static uint64_t earlier(uint64_t a_ns, uint64_t b_ns)
{
	return a_ns && b_ns ? MIN(a_ns, b_ns) : a_ns | b_ns;
}

/* A row whose name has been evicted counts as long gone. */
static struct owner *join(struct entry *entry, const struct pairmap *owners, int at, bool has_start)
{
	if (at == NOT_IN_KEY)
		return NULL;
	struct owner *owner =
		pairmap_find(owners, entry->key[at], has_start ? entry->key[at + 1] : 0);
	entry->gone_ns = earlier(entry->gone_ns, owner ? owner->gone_ns : 1);
	entry->lingers_from_ns = earlier(entry->lingers_from_ns, owner ? owner->twins_gone_ns : 1);
	return owner;
}

static int list_entries(struct entries *entries, const struct shape *shape, struct error *err)
{
	const size_t count = entries->keys.length / sizeof(uint64_t) / shape->key_words;

	if (!(entries->list = allocate((count + 1) * sizeof(*entries->list), err)))
		return -1;
	for (; entries->count < count; entries->count++) {
		struct entry *entry = &entries->list[entries->count];

		entry->key =
			(uint64_t *)(void *)entries->keys.data + entries->count * shape->key_words;
		entry->values = (uint64_t *)(void *)entries->values.data +
				entries->count * shape->column_count;
		entry->process = join(entry, &entries->tasks, shape->pid_at, true);
		entry->thread = join(entry, &entries->tasks, shape->tid_at, true);
		entry->cgroup = join(entry, &entries->cgroups, shape->cgroup_at, false);
	}
	return 0;
}

static void add_values(uint64_t *to, const uint64_t *values, const struct shape *shape)
{
	for (unsigned i = 0; i < shape->column_count; i++)
		to[i] += values[i];
}

static int compare_gone(const void *left, const void *right)
{
	const uint64_t a_ns = ((const struct entry *)left)->gone_ns - 1;
	const uint64_t b_ns = ((const struct entry *)right)->gone_ns - 1;

	return (a_ns > b_ns) - (a_ns < b_ns);
}

static bool is_older(uint64_t time_ns, uint64_t age_ns, uint64_t now_ns)
{
	return time_ns == 1 || (time_ns && time_ns + age_ns <= now_ns);
}

static void note_row(struct owner *owner)
{
	if (owner)
		owner->rows++;
}

static void evict_rows(struct entries *entries, struct keyer *keyer, uint64_t now_ns)
{
	const struct shape *shape = &keyer->layout.shape;
	const uint64_t linger_ns = MAX(keyer->linger_ns, SETTLE_NS);
	const size_t wanted = entries->count >= CROWDED_ROWS ? ROOMY_ROWS : MAX_KEYS;
	size_t kept = 0, left = entries->count;

	if (left > wanted)
		qsort(entries->list, entries->count, sizeof(*entries->list), compare_gone);
	for (struct entry *entry = entries->list; entry < entries->list + entries->count; entry++) {
		if (is_older(entry->lingers_from_ns, linger_ns, now_ns) ||
		    (left > wanted && is_older(entry->gone_ns, SETTLE_NS, now_ns))) {
			left--;
			if (bpf_map_lookup_and_delete_elem(keyer->programs.rows, entry->key,
							   entry->values) == 0)
				add_values(keyer->evicted, entry->values, shape);
			else
				add_values(entries->other, entry->values, shape);
			continue;
		}
		note_row(entry->process);
		note_row(entry->thread);
		note_row(entry->cgroup);
		if (entry->cgroup && !entry->cgroup->is_ready)
			add_values(entries->other, entry->values, shape);
		else
			entries->list[kept++] = *entry;
	}
	entries->count = kept;
}

static void evict_owners(const struct pairmap *owners, int map, uint64_t now_ns)
{
	const struct owner *owner;

	for (size_t position = 0; (owner = pairmap_next(owners, &position));)
		if (!owner->rows && is_older(owner->gone_ns, SETTLE_NS, now_ns))
			bpf_map_delete_elem(map, &owner->id);
}

static void add_other(struct entries *entries, const struct keyer *keyer)
{
	const struct shape *shape = &keyer->layout.shape;

	add_values(entries->other, keyer->evicted, shape);
	keyer_for_each_cpu(cpu, keyer) for (unsigned i = 0; i < shape->input_count; i++)
	{
		const volatile struct cell *cell = keyer_cell(keyer, cpu, i);

		entries->other[shape->inputs[i].column] += cell->other;
		if (shape->inputs[i].mode > INPUT_HITS)
			entries->other[shape->inputs[i].column + 1] += cell->other_hits;
	}
}

int entries_read(struct entries *entries, struct keyer *keyer, struct error *err)
{
	const struct shape *shape = &keyer->layout.shape;
	const struct programs *programs = &keyer->programs;
	const bool names_tasks = shape_names_tasks(shape), names_cgroups = shape->cgroup_at >= 0;
	/* Taken first, so that an owner that counts as settled has its rows in the copy. */
	const uint64_t now_ns = clock_now_ns();

	*entries = (struct entries){ .tasks = PAIRMAP_OF(struct owner),
				     .cgroups = PAIRMAP_OF(struct owner) };
	if (!shape->key_words || !shape->column_count)
		return 0;
	/* A row's names are added before it, so they are read after it. */
	if (read_map(programs->rows, shape->key_words * sizeof(uint64_t),
		     shape->column_count * sizeof(uint64_t), &entries->keys, &entries->values,
		     err) < 0 ||
	    (names_tasks && read_owners(entries, programs->task_names, false, err) < 0) ||
	    (names_cgroups && (read_owners(entries, programs->cgroup_names, true, err) < 0 ||
			       find_twins(entries, err) < 0)) ||
	    list_entries(entries, shape, err) < 0)
		return -1;
	if (names_tasks || names_cgroups) {
		evict_rows(entries, keyer, now_ns);
		evict_owners(&entries->tasks, programs->task_names, now_ns);
		evict_owners(&entries->cgroups, programs->cgroup_names, now_ns);
		programs->globals->room = MAX(CROWDED_ROWS - (__s64)entries->count, MIN_ROOM);
	}
	add_other(entries, keyer);
	return 0;
}

/* It allocates nothing, because a reset cannot fail. */
void entries_remove_all(struct keyer *keyer)
{
	uint64_t key[MAX_KEY_WORDS], next[MAX_KEY_WORDS];
	const int rows = keyer->programs.rows;

	for (bool more = bpf_map_get_next_key(rows, NULL, next) == 0; more;) {
		memcpy(key, next, sizeof(key));
		more = bpf_map_get_next_key(rows, key, next) == 0;
		bpf_map_delete_elem(rows, key);
	}
}

void entries_free(struct entries *entries)
{
	free(entries->list);
	pairmap_clear(&entries->tasks);
	pairmap_clear(&entries->cgroups);
	text_free(&entries->names);
	text_free(&entries->keys);
	text_free(&entries->values);
}
