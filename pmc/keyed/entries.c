#include "pmc/keyed/entries.h"
#include "pmc/base/array.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/param.h>

/* A task still runs for a moment after sched_process_exit. */
#define SETTLE_NS (20 * NS_PER_MS)

enum {
	/* The kernel copies whole buckets, so this must exceed the longest. */
	BATCH = 256,
	ROOMY_ROWS = MAX_KEYS / 4 * 3,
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

/* Orders times of going, with 0 for "not yet" last. */
static int compare_ends(uint64_t a, uint64_t b)
{
	return COMPARE(a - 1, b - 1);
}

static int find_twins(struct entries *entries, struct error *err)
{
	struct owner **sorted =
		allocate((entries->cgroups.count + 1) * sizeof(struct owner *), err);
	size_t count = 0;

	if (!sorted)
		return -1;
	for (size_t position = 0; (sorted[count] = pairmap_next(&entries->cgroups, &position));) {
		sorted[count]->heir = sorted[count];
		count += sorted[count]->is_ready;
	}
	qsort_r(sorted, count, sizeof(struct owner *), compare_paths, entries->names.data);
	for (size_t first = 0, end; first < count; first = end) {
		const struct owner *heir = sorted[first];

		for (end = first + 1; end < count && compare_paths(&sorted[first], &sorted[end],
								   entries->names.data) == 0;
		     end++)
			if (compare_ends(sorted[end]->gone_ns, heir->gone_ns) > 0)
				heir = sorted[end];
		entries->has_twins |= end > first + 1;
		for (size_t i = first; i < end; i++)
			sorted[i]->heir = heir;
	}
	free(sorted);
	return 0;
}

/* A row whose name has been evicted counts as long gone. */
static struct owner *join(struct entry *entry, const struct pairmap *owners, int at, bool has_start)
{
	if (at == NOT_IN_KEY)
		return NULL;
	struct owner *owner =
		pairmap_find(owners, entry->key[at], has_start ? entry->key[at + 1] : 0);
	const uint64_t gone_ns = owner ? owner->gone_ns : 1;

	if (compare_ends(gone_ns, entry->gone_ns) < 0)
		entry->gone_ns = gone_ns;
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
				entries->count * (shape->column_count + 1);
		entry->used = entry->values[shape->column_count];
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

/* The order in which rows make room. */
static int compare_ages(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	const int order = compare_ends(a->gone_ns, b->gone_ns);

	return order ? order : compare_ends(a->used, b->used);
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

static bool evict(const struct keyer *keyer, const struct entry *entry, uint64_t idle_ns,
		  uint64_t heir)
{
	volatile struct eviction *request = &keyer->programs.globals->eviction;
	struct timespec jiffy = { 0, NS_PER_MS };

	if (idle_ns)
		clock_getres(CLOCK_MONOTONIC_COARSE, &jiffy);
	for (unsigned i = 0; i < keyer->layout.shape.key_words; i++)
		request->key[i] = entry->key[i];
	request->idle_jiffies = idle_ns ? idle_ns / (uint64_t)jiffy.tv_nsec + 2 : 0;
	request->heir = heir;
	return program_run_on(keyer->programs.code[PROGRAM_EVICT], NO_CPU, 0) == 1;
}

static bool has_heir(const struct entry *entry)
{
	return entry->cgroup && entry->cgroup->heir != entry->cgroup;
}

/* Returns whether any row has moved to its cgroup's heir. */
static bool move_to_heirs(const struct entries *entries, const struct keyer *keyer, uint64_t now_ns)
{
	bool moved = false;

	for (struct entry *entry = entries->list; entry < entries->list + entries->count; entry++)
		if (has_heir(entry) && is_older(entry->cgroup->gone_ns, SETTLE_NS, now_ns))
			moved |= evict(keyer, entry, 0, entry->cgroup->heir->id.number);
	return moved;
}

static void evict_rows(struct entries *entries, const struct keyer *keyer, uint64_t now_ns)
{
	const struct shape *shape = &keyer->layout.shape;
	const uint64_t linger_ns = MAX(keyer->linger_ns, SETTLE_NS);
	const size_t wanted = entries->count >= CROWDED_ROWS ? ROOMY_ROWS : MAX_KEYS;
	/* Idle rows go only while new keys come. */
	bool takes_idle = keyer->programs.globals->room <= 0;
	size_t kept = 0, left = entries->count;

	if (left > wanted)
		qsort(entries->list, entries->count, sizeof(*entries->list), compare_ages);
	for (struct entry *entry = entries->list; entry < entries->list + entries->count; entry++) {
		bool is_evicted = false;

		if (!has_heir(entry) &&
		    is_older(entry->gone_ns, left > wanted ? SETTLE_NS : linger_ns, now_ns))
			is_evicted = evict(keyer, entry, 0, 0);
		else if (!entry->gone_ns && left > wanted && takes_idle)
			is_evicted = takes_idle = evict(keyer, entry, linger_ns, 0);
		left -= is_evicted;
		if (is_evicted)
			continue;
		note_row(entry->process);
		note_row(entry->thread);
		note_row(entry->cgroup);
		if (entry->gone_ns == 1 || (entry->cgroup && !entry->cgroup->is_ready))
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

	for (unsigned i = 0; i < shape->column_count; i++)
		entries->other[i] += keyer->programs.globals->evicted[i];
	keyer_for_each_cpu(cpu, keyer) for (unsigned i = 0; i < shape->input_count; i++)
	{
		const volatile struct cell *cell = keyer_cell(keyer, cpu, i);

		entries->other[shape->inputs[i].column] += cell->other;
		if (shape->inputs[i].mode > INPUT_HITS)
			entries->other[shape->inputs[i].column + 1] += cell->other_hits;
	}
}

static int copy_maps(struct entries *entries, const struct keyer *keyer, struct error *err)
{
	const struct shape *shape = &keyer->layout.shape;
	const struct programs *programs = &keyer->programs;

	*entries = (struct entries){ .tasks = PAIRMAP_OF(struct owner),
				     .cgroups = PAIRMAP_OF(struct owner) };
	/* A row's names are added before it, so they are read after it. */
	if (read_map(programs->maps[MAP_ROWS], shape->key_words * sizeof(uint64_t),
		     (shape->column_count + 1) * sizeof(uint64_t), &entries->keys, &entries->values,
		     err) < 0 ||
	    (shape_names_tasks(shape) &&
	     read_owners(entries, programs->maps[MAP_TASK_NAMES], false, err) < 0) ||
	    (shape->cgroup_at != NOT_IN_KEY &&
	     (read_owners(entries, programs->maps[MAP_CGROUP_NAMES], true, err) < 0 ||
	      find_twins(entries, err) < 0)))
		return -1;
	return list_entries(entries, shape, err);
}

int entries_read(struct entries *entries, struct keyer *keyer, struct error *err)
{
	const struct programs *programs = &keyer->programs;
	/* Taken first, so that an owner that counts as settled has its rows in the copy. */
	const uint64_t now_ns = clock_now_ns();

	if (copy_maps(entries, keyer, err) < 0)
		return -1;
	if (entries->has_twins && move_to_heirs(entries, keyer, now_ns)) {
		entries_free(entries);
		if (copy_maps(entries, keyer, err) < 0)
			return -1;
	}
	evict_rows(entries, keyer, now_ns);
	evict_owners(&entries->tasks, programs->maps[MAP_TASK_NAMES], now_ns);
	evict_owners(&entries->cgroups, programs->maps[MAP_CGROUP_NAMES], now_ns);
	add_other(entries, keyer);

	const __s64 count = (__s64)entries->count;
	__atomic_store_n(&programs->globals->room,
			 MAX(CROWDED_ROWS - count, (MAX_KEYS - count) / 4 + 1), __ATOMIC_RELAXED);
	return 0;
}

/* It allocates nothing, because a reset cannot fail. */
void entries_remove_all(struct keyer *keyer)
{
	uint64_t key[MAX_KEY_WORDS], next[MAX_KEY_WORDS];
	const int rows = keyer->programs.maps[MAP_ROWS];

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
