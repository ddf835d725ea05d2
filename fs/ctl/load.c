#include "fs/ctl/load.h"

#include "fs/ctl/ctl_line.h"
#include "fs/ctl/hotplug.h"
#include "fs/format/lines.h"
#include "fs/tree/refusals.h"
#include "fs/tree/tree.h"
#include "pmc/base/array.h"
#include "pmc/base/log.h"
#include "pmc/base/sysfs.h"

#include <fnmatch.h>
#include <stdio.h>
#include <unistd.h>

static int read_text(const char *path, size_t room, struct text *config, struct error *err)
{
	FILE *file = fopen(path, "re");
	char block[BUFSIZ];
	int result = 0;

	if (!file)
		return fail_errno(err, "cannot read %s", path);
	for (size_t got; config->length <= room && !config->failed &&
			 (got = fread(block, 1, sizeof(block), file)) > 0;)
		text_append(config, block, got);
	if (ferror(file))
		result = fail_errno(err, "cannot read %s", path);
	else if (config->failed)
		result = fail_memory(err);
	else if (config->length > room)
		result = fail(err, E2BIG, "with %s, the configuration is over %d MiB", path,
			      MAX_CONFIG_BYTES >> 20);
	fclose(file);
	return result;
}

/* Takes over the path, which is NULL if there was no memory for it. */
static int add_file(struct config_files *files, char *path, struct error *err)
{
	if (!path || !ARRAY_GROW(files->list, files->count)) {
		free(path);
		return fail_memory(err);
	}
	struct config_file *file = &files->list[files->count++];
	*file = (struct config_file){ .path = path };
	if (read_text(path, MAX_CONFIG_BYTES - files->bytes, &file->text, err) < 0)
		return -1;
	files->bytes += file->text.length;
	return 0;
}

static int is_config(const struct dirent *entry)
{
	return fnmatch("*.conf", entry->d_name, FNM_PERIOD) == 0;
}

int config_read(struct config_files *files, const char *path, struct error *err)
{
	struct dirent **entries;
	const int count = scandir(path, &entries, is_config, alphasort);
	int result = 0;

	if (count < 0)
		return errno == ENOTDIR ? add_file(files, strdup(path), err)
					: fail_errno(err, "cannot read %s", path);
	for (int i = 0; i < count && result == 0; i++) {
		char *member;

		if (asprintf(&member, "%s/%s", path, entries[i]->d_name) < 0)
			member = NULL;
		result = add_file(files, member, err);
	}
	sysfs_list_free(entries, count);
	return result;
}

static struct node ctl_of(struct dir *root)
{
	return (struct node){ root, node_find((struct node){ root, 0 }, "ctl") };
}

void config_line_report(const struct config_line *line, const char *bytes, size_t length,
			const struct error *why)
{
	struct dir *root = tree_find("");
	struct error err;

	error_set(&err, why->code, "%s:%u: %s", line->path, line->number, why->text);
	log_error("%s", err.text);
	refusal_record(ctl_of(root), geteuid(), bytes, length, &err);
	dir_unref(root);
}

int config_line_run(const struct config_line *line, struct error *err)
{
	const struct caller daemon = { .uid = geteuid(),
				       .gid = getegid(),
				       .is_daemon = true,
				       .restoring = line->restoring,
				       .privileged = true };
	struct dir *root = tree_find("");
	char text[MAX_LINE + 1];

	snprintf(text, sizeof(text), "%s", line->text);
	const int result = ctl_line_run(ctl_of(root), &daemon, text, err);
	dir_unref(root);
	return result;
}

static int apply_line(const char *bytes, size_t length, void *context, struct error *err)
{
	struct config_line *file = context;
	char text[MAX_LINE + 1];

	file->number++;
	const int cleaned = line_clean(text, bytes, length, err);
	file->restoring |= cleaned == 0 && skip_prefix(text, SAVED_HEADING);
	const struct config_line line = { file->path, file->number, text, file->restoring };
	if (cleaned == 0 && hotplug_defer(&line, err) == 0) {
		if (config_line_run(&line, err) == 0)
			return 0;
		hotplug_retry(&line, err);
	}
	config_line_report(&line, bytes, length, err);
	return 0;
}

void config_apply(const struct config_files *files)
{
	for (size_t i = 0; i < files->count; i++) {
		const struct config_file *file = &files->list[i];
		struct config_line position = { .path = file->path };
		struct text tail = { 0 };
		struct error err;

		lines_feed(&tail, file->text.data, file->text.length, true, apply_line, &position,
			   &err);
	}
}

void config_free(struct config_files *files)
{
	for (size_t i = 0; i < files->count; i++) {
		free(files->list[i].path);
		text_free(&files->list[i].text);
	}
	free(files->list);
	*files = (struct config_files){ 0 };
}
