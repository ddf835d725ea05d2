#include "pmc/tables/index.h"

#include "pmc/base/array.h"
#include "pmc/base/pairmap.h"
#include "pmc/tables/scan.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

enum {
	MAX_CORE_TYPES = 64, /* the bits of table_event.cores */
	SYS_DEPTH = 2,	     /* as in arm64/VENDOR/SOC/sys */
};

struct index_builder {
	struct table_index *index;
	char architecture[PATH_MAX]; /* the directory of mapfile.csv */
	struct text content;	     /* of the file at hand */
	uint64_t cores;
	uint16_t flags;
};

struct model_choice {
	char name[NAME_MAX + 1];
	uint64_t cores;
};

/* The same for both cases. It takes a word at a time, since the first `set` hashes every name. */
static size_t bucket_of(const char *name)
{
	const size_t length = strlen(name);
	uint64_t hash = 0, word = 0;

	for (size_t at = 0; at < length; at += sizeof(word)) {
		if (length >= sizeof(word))
			memcpy(&word, name + MIN(at, length - sizeof(word)), sizeof(word));
		else
			memcpy(&word, name, length);
		hash = hash_pair(hash, word | UINT64_C(0x2020202020202020));
	}
	return hash % INDEX_BUCKETS;
}

const struct index_row *index_find(const struct table_index *index, const char *name,
				   unsigned flags, const struct index_row *after)
{
	for (uint32_t at = after ? after->next : index->buckets[bucket_of(name)]; at;) {
		const struct index_row *row = &index->rows[at - 1];

		if (row->flags == flags && strcasecmp(index->names.data + row->name, name) == 0)
			return row;
		at = row->next;
	}
	return NULL;
}

/* Each bucket lists its rows in the order of the files. */
static void link_rows(struct table_index *index)
{
	memset(index->buckets, 0, sizeof(index->buckets));
	for (uint32_t at = (uint32_t)index->row_count; at > 0; at--) {
		uint32_t *head =
			&index->buckets[bucket_of(index->names.data + index->rows[at - 1].name)];

		index->rows[at - 1].next = *head;
		*head = at;
	}
}

/* Turns the failure in `err` into one of the index's errors, unless it is a shortage. */
static int note_error(struct table_index *index, const char *path, struct error *err)
{
	if (is_shortage(err->code))
		return -1;
	text_printf(&index->errors, "%s: %s%c", path, err->text, '\0');
	return 0;
}

static struct stat status_of(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 ? status : (struct stat){ 0 };
}

static int add_file(struct index_builder *builder, const char *path, struct error *err)
{
	struct table_index *index = builder->index;

	if (index->file_count == MAX_TABLE_FILES)
		return fail(err, E2BIG, "the tables have at most %d files", MAX_TABLE_FILES);
	char *copy = ARRAY_GROW(index->files, index->file_count) ? strdup(path) : NULL;
	if (!copy)
		return fail_memory(err);
	index->files[index->file_count++] =
		(struct index_file){ copy, status_of(path), builder->cores };
	return 0;
}

bool index_is_current(const struct table_index *index)
{
	for (size_t i = 0; i < index->file_count; i++) {
		const struct stat now = status_of(index->files[i].path),
				  *seen = &index->files[i].seen;

		if (now.st_ino != seen->st_ino || now.st_size != seen->st_size ||
		    memcmp(&now.st_ctim, &seen->st_ctim, sizeof(now.st_ctim)) != 0)
			return false;
	}
	return true;
}

static int read_range(const char *path, off_t offset, size_t length, struct text *text,
		      struct error *err)
{
	text_clear(text);
	if (!text_reserve(text, length))
		return fail_memory(err);
	const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	const ssize_t got = fd < 0 ? -1 : pread(fd, text->data, length, offset);
	if (got < 0)
		error_set_errno(err, "cannot read it");
	if (fd >= 0)
		close(fd);
	text->length = got < 0 ? 0 : (size_t)got;
	text->data[text->length] = '\0';
	return got < 0 ? -1 : 0;
}

int index_read(const struct table_index *index, const struct index_row *row, struct text *text,
	       struct error *err)
{
	return read_range(index->files[row->file].path, row->offset, row->length, text, err);
}

static int read_file(struct index_builder *builder, const char *path, struct error *err)
{
	if (add_file(builder, path, err) < 0)
		return -1;
	const struct stat *seen = &builder->index->files[builder->index->file_count - 1].seen;
	if (seen->st_mode && !S_ISREG(seen->st_mode))
		return fail(err, EINVAL, "not a regular file");
	if (seen->st_size > MAX_TABLE_BYTES)
		return fail(err, E2BIG, "a table is at most %d bytes", MAX_TABLE_BYTES);
	return read_range(path, 0, (size_t)seen->st_size, &builder->content, err);
}

static int add_row(const struct scanned_entry *entry, void *context, struct error *err)
{
	const struct index_builder *builder = context;
	struct table_index *index = builder->index;
	char name[NAME_MAX + 1];

	if (entry->name_length == 0 || entry->name_length > NAME_MAX)
		return fail(err, EINVAL, "line %u: a name has 1 to %d bytes", entry->line,
			    NAME_MAX);
	if (index->row_count == MAX_TABLE_ENTRIES)
		return fail(err, E2BIG, "the tables have at most %d entries", MAX_TABLE_ENTRIES);
	if (!ARRAY_GROW(index->rows, index->row_count))
		return fail_memory(err);
	for (size_t i = 0; i < entry->name_length; i++)
		name[i] = (char)tolower((unsigned char)entry->name[i]);
	name[entry->name_length] = '\0';
	const bool is_metric =
		entry->key == KEY_STANDARD
			? index_find(index, name, ROW_STANDARD | ROW_METRIC, NULL) != NULL
			: entry->key == KEY_METRIC;
	index->rows[index->row_count++] = (struct index_row){
		.name = (uint32_t)index->names.length,
		.offset = (uint32_t)entry->offset,
		.length = (uint32_t)entry->length,
		.line = entry->line,
		.file = (uint16_t)(index->file_count - 1),
		.flags = builder->flags | (is_metric ? ROW_METRIC : 0),
	};
	text_append(&index->names, name, entry->name_length + 1);
	return index->names.failed ? fail_memory(err) : 0;
}

/* None of a broken file is kept: half of a hybrid CPU's event would pass for all of it. */
static int add_table(struct index_builder *builder, const char *path, struct error *err)
{
	struct table_index *index = builder->index;
	const size_t row_count = index->row_count, names_length = index->names.length;

	if (read_file(builder, path, err) == 0 &&
	    scan_table(builder->content.data, builder->content.length, add_row, builder, err) == 0)
		return 0;
	index->row_count = row_count;
	index->names.length = names_length;
	return note_error(index, path, err);
}

struct directory_walk {
	struct index_builder *builder;
	const char *path;
	unsigned depth;
};

static int walk_directory(struct directory_walk walk, entry_visitor *visit, struct error *err)
{
	struct dirent **entries;
	const int count = scandir(walk.path, &entries, NULL, alphasort);

	if (count >= 0)
		return entries_visit(entries, count, visit, &walk, err) < 0 ? -1 : 0;
	if (walk.depth > 0 && errno == ENOTDIR)
		return 0;
	error_set_errno(err, "cannot list it");
	return note_error(walk.builder->index, walk.path, err);
}

static int add_if_table(void *context, const char *name, struct error *err)
{
	const struct directory_walk *walk = context;
	const bool is_full = walk->builder->index->file_count == MAX_TABLE_FILES;
	char path[PATH_MAX];

	if (fnmatch("*.json", name, FNM_PERIOD) != 0 || strcmp(name, "metricgroups.json") == 0)
		return 0;
	snprintf(path, sizeof(path), "%s/%s", walk->path, name);
	return add_table(walk->builder, path, err) < 0 ? -1 : is_full;
}

static int add_directory(struct index_builder *builder, const char *path, struct error *err)
{
	if (add_file(builder, path, err) < 0)
		return note_error(builder->index, path, err);
	return walk_directory((struct directory_walk){ builder, path, 0 }, add_if_table, err);
}

static int add_if_sys(void *context, const char *name, struct error *err)
{
	const struct directory_walk *walk = context;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", walk->path, name);
	if (strcmp(name, "sys") == 0)
		return add_directory(walk->builder, path, err);
	if (*name == '.' || walk->depth == SYS_DEPTH)
		return 0;
	return walk_directory((struct directory_walk){ walk->builder, path, walk->depth + 1 },
			      add_if_sys, err);
}

static char *take_field(char **line)
{
	char *field = *line ? strsep(line, ",") : NULL;

	if (!field)
		return NULL;
	field += strspn(field, " \t");
	field[strcspn(field, " \t\r")] = '\0';
	return field;
}

/* Leaves `model` empty if no row of mapfile.csv matches. The first that does wins. */
static int find_model(const char *mapfile, const char *id, char model[NAME_MAX + 1],
		      struct error *err)
{
	const char *after_mark = skip_prefix(mapfile, "\xef\xbb\xbf");
	unsigned number = 0;

	*model = '\0';
	for (const char *at = after_mark ? after_mark : mapfile; *at; at += *at == '\n') {
		char copy[2 * NAME_MAX], *line = copy;
		const size_t length = strcspn(at, "\n");

		*(char *)mempcpy(copy, at, length < sizeof(copy) ? length : sizeof(copy) - 1) =
			'\0';
		at += length;
		number++;
		const char *pattern = take_field(&line);
		if (!*pattern || *pattern == '#')
			continue;
		const char *directory = take_field(&line) ? take_field(&line) : NULL;
		if (!directory || !*directory || length >= sizeof(copy))
			return fail(err, EINVAL, "line %u is not ID,VERSION,DIRECTORY,TYPE",
				    number);
		const int matches = cpuid_matches(pattern, id, err);
		if (matches > 0)
			snprintf(model, NAME_MAX + 1, "%s", directory);
		if (matches)
			return matches;
	}
	return 0;
}

/* Returns the number of models: Arm's core types each have their own. */
static int choose_models(const char *mapfile, struct model_choice models[MAX_CORE_TYPES],
			 struct error *err)
{
	const int cores = pmus_count_cores(err);
	char id[MAX_CPUID + 1], earlier[MAX_CPUID + 1] = "", name[NAME_MAX + 1] = "";
	int count = 0;

	if (cores < 0)
		return -1;
	for (int core = 0; core == 0 || (core < cores && core < MAX_CORE_TYPES); core++) {
		int at = 0;

		if (cpuid_read(cores ? pmu_core_name((size_t)core) : NULL, id, err) < 0 ||
		    (strcmp(id, earlier) != 0 && find_model(mapfile, id, name, err) < 0))
			return -1;
		memcpy(earlier, id, sizeof(id));
		if (!*name)
			continue;
		while (at < count && strcmp(models[at].name, name) != 0)
			at++;
		if (at == count) {
			memcpy(models[count].name, name, sizeof(name));
			models[count++].cores = 0;
		}
		models[at].cores |= UINT64_C(1) << core;
	}
	return count;
}

static int add_tables(struct index_builder *builder, struct error *err)
{
	struct table_index *index = builder->index;
	struct model_choice models[MAX_CORE_TYPES];
	char path[sizeof(builder->architecture) + NAME_MAX + 1];

	snprintf(path, sizeof(path), "%s/mapfile.csv", builder->architecture);
	const int count = read_file(builder, path, err) < 0
				  ? -1
				  : choose_models(builder->content.data, models, err);
	if (count < 0)
		return err->code == ENOENT ? 0 : note_error(index, path, err);
	builder->flags = ROW_STANDARD;
	if (add_directory(builder, builder->architecture, err) < 0)
		return -1;
	link_rows(index);
	builder->flags = 0;
	for (int i = 0; i < count; i++) {
		text_printf(&index->models, "%s%s", i ? "," : "", models[i].name);
		snprintf(path, sizeof(path), "%s/%.*s", builder->architecture, NAME_MAX,
			 models[i].name);
		builder->cores = models[i].cores;
		if (add_directory(builder, path, err) < 0)
			return -1;
	}
	builder->cores = 0;
	return index->is_arm ? walk_directory(
				       (struct directory_walk){ builder, builder->architecture, 0 },
				       add_if_sys, err)
			     : 0;
}

int index_build(struct table_index *index, const char *directory, struct error *err)
{
	struct index_builder builder = { .index = index };
	char id[MAX_CPUID + 1];

	index->directory = directory;
	if (cpuid_read(NULL, id, err) < 0)
		return -1;
	index->is_arm = cpuid_is_arm(id);
	snprintf(builder.architecture, sizeof(builder.architecture), "%s/%s", directory,
		 index->is_arm ? "arm64" : "x86");
	const int result = add_tables(&builder, err);
	text_free(&builder.content);
	if (result < 0)
		return -1;
	link_rows(index);
	return index->models.failed || index->errors.failed ? fail_memory(err) : 0;
}

void index_free(struct table_index *index)
{
	for (size_t i = 0; i < index->file_count; i++)
		free(index->files[i].path);
	free(index->files);
	free(index->rows);
	text_free(&index->models);
	text_free(&index->names);
	text_free(&index->errors);
}
