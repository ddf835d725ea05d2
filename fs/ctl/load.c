#include "fs/ctl/load.h"

#include "fs/ctl/config_status.h"
#include "fs/ctl/ctl_line.h"
#include "fs/ctl/hotplug.h"
#include "fs/format/lines.h"
#include "fs/tree/refusals.h"
#include "fs/tree/reserved.h"
#include "fs/tree/settings.h"
#include "fs/tree/tree.h"
#include "pmc/base/array.h"
#include "pmc/base/log.h"
#include "pmc/base/sysfs.h"

#include <fnmatch.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static int read_text(const char *path, size_t room, struct text *config, struct error *err)
{
	FILE *file = fopen(path, "re");
	char block[BUFSIZ];
	struct stat status;
	int result = 0;

	if (!file)
		return fail_errno(err, "cannot read %s", path);
	const bool fits = fstat(fileno(file), &status) < 0 || (uint64_t)status.st_size <= room;
	for (size_t got; fits && config->length <= room && !config->failed &&
			 (got = fread(block, 1, sizeof(block), file)) > 0;)
		text_append(config, block, got);
	if (ferror(file))
		result = fail_errno(err, "cannot read %s", path);
	else if (config->failed)
		result = fail_memory(err);
	else if (!fits || config->length > room)
		result = fail(err, E2BIG, "with %s, the configuration is over %d MiB", path,
			      MAX_CONFIG_BYTES >> 20);
	fclose(file);
	return result;
}

/* Takes over the path, which is NULL if there was no memory for it. */
static int add_file(struct config_files *files, char *path, bool again, struct error *err)
{
	struct stat status;

	if (!path || !ARRAY_GROW(files->list, files->count)) {
		free(path);
		return fail_memory(err);
	}
	struct config_file *file = &files->list[files->count++];
	*file = (struct config_file){ .path = path };
	/* A pipe would now block or be empty, and the reload would remove every bank. */
	if (again && stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return fail(err, EINVAL, "%s is not a regular file, so it cannot be read again",
			    path);
	if (read_text(path, MAX_CONFIG_BYTES - files->bytes, &file->text, err) < 0)
		return -1;
	files->bytes += file->text.length;
	return 0;
}

static int is_config(const struct dirent *entry)
{
	return fnmatch("*.conf", entry->d_name, FNM_PERIOD) == 0;
}

/* As for systemd, a link to /dev/null turns a drop-in off. */
static bool is_masked(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISCHR(status.st_mode) &&
	       status.st_rdev == makedev(1, 3);
}

static int add_path(struct config_files *files, const char *path, bool again, struct error *err)
{
	struct dirent **entries;
	const int count = scandir(path, &entries, is_config, alphasort);
	int result = 0;

	if (count < 0)
		return errno == ENOTDIR ? add_file(files, strdup(path), again, err)
					: fail_errno(err, "cannot read %s", path);
	for (int i = 0; i < count && result == 0; i++) {
		char *member;

		if (asprintf(&member, "%s/%s", path, entries[i]->d_name) < 0)
			member = NULL;
		if (member && is_masked(member))
			free(member);
		else
			result = add_file(files, member, again, err);
	}
	sysfs_list_free(entries, count);
	return result;
}

int config_read(struct config_files *files, bool again, struct error *err)
{
	char path[PATH_MAX * 2];

	for (size_t i = 0; i < settings.config_count; i++) {
		const char *given = settings.configs[i];
		const bool is_relative = again && *given != '/' && settings.directory;

		snprintf(path, sizeof(path), "%s%s%s", is_relative ? settings.directory : "",
			 is_relative ? "/" : "", given);
		if (add_path(files, path, again, err) < 0)
			return -1;
	}
	return 0;
}

/* One pass over the lines. */
struct config_pass {
	/* Returns -1 for a line that fails. */
	int (*visit)(struct config_pass *pass, const struct config_line *line, struct error *err);
	bool reports_text; /* a line that is not text fails; otherwise it is skipped */
	bool is_in_force;  /* failures go into the status */
	struct stage *stage;
	struct stage unknown_gpus; /* for the lines of cards that cannot be asked */
	struct config_line line;
	uint64_t gpu_wait_ns;
	size_t failures;
	struct error first_failure;
};

static struct error report_line(const struct config_line *line, const char *bytes, size_t length,
				const struct error *why)
{
	struct dir *root = tree_find("");
	struct error err;

	error_set(&err, why->code, "%s:%u: %s", line->path, line->number, why->text);
	log_error("%s", err.text);
	refusal_record((struct node){ root, node_find((struct node){ root, 0 }, CTL_NAME) },
		       geteuid(), bytes, length, &err);
	dir_unref(root);
	return err;
}

static int visit_line(const char *bytes, size_t length, void *context, struct error *err)
{
	struct config_pass *pass = context;
	char text[MAX_LINE + 1];

	pass->line.number++;
	if (line_clean(text, bytes, length, err) == 0) {
		pass->line.restoring |= skip_prefix(text, SAVED_HEADING) != NULL;
		struct config_line line = pass->line;
		line.text = text;
		if (pass->visit(pass, &line, err) == 0)
			return 0;
	} else if (!pass->reports_text) {
		return 0;
	}
	const struct error placed = report_line(&pass->line, bytes, length, err);
	if (pass->failures++ == 0)
		pass->first_failure = placed;
	if (pass->is_in_force)
		config_status_add_line(bytes, length, &placed);
	return 0;
}

/* The length of "bank/NAME ", if the line goes on with one plain `metric` command; otherwise 0. */
static size_t metric_address(const char *line)
{
	const size_t address = strcspn(line, " \t\n") + 1, length = strcspn(line, "\r\n;#'\"");

	return skip_prefix(line, BANKS_PATH "/") && address < length && line[length] == '\n' &&
			       line[length - 1] != '\\' && skip_prefix(line + address, "metric ")
		       ? address
		       : 0;
}

/*
 * Each line that adds a metric compiles all of its bank's again, so a run of them is tried as one
 * line first. Returns the end of the run, or `lines` if there is none.
 */
static const char *join_metrics(const char *lines, struct config_pass *pass, bool *is_done)
{
	const size_t address = metric_address(lines);
	char joined[MAX_LINE + 1], text[MAX_LINE + 1];
	struct config_line line = pass->line;
	const char *at = lines;
	struct error ignored;
	size_t used = 0;

	for (; address && metric_address(at) == address && strncmp(at, lines, address) == 0;
	     line.number++) {
		const char *start = used ? at + address : at, *end = strchr(at, '\n') + 1;

		if (used + (size_t)(end - start) > MAX_LINE)
			break;
		used = (size_t)((char *)mempcpy(joined + used, start, (size_t)(end - start)) -
				joined);
		joined[used - 1] = ';';
		at = end;
	}
	line.text = text;
	*is_done = line.number > pass->line.number + 1 &&
		   line_clean(text, joined, used, &ignored) == 0 &&
		   pass->visit(pass, &line, &ignored) == 0;
	if (*is_done)
		pass->line.number = line.number;
	return at;
}

static void run_pass(const struct config_files *files, struct config_pass *pass)
{
	for (const struct config_file *file = files->list;
	     file && file < files->list + files->count; file++) {
		const char *at = file->text.data;

		pass->line = (struct config_line){ .path = file->path };
		for (size_t left = file->text.length, length; left > 0;
		     left -= length, at += length) {
			const char *newline = memchr(at, '\n', left);
			bool is_done;

			length = (size_t)(join_metrics(at, pass, &is_done) - at)
					 ?: newline ? (size_t)(newline + 1 - at)
						    : left;
			if (!is_done)
				lines_feed(&(struct text){ 0 }, at, length, true, visit_line, pass,
					   &(struct error){ 0 });
		}
	}
}

static int reserve_name(struct config_pass *pass, const struct config_line *line, struct error *err)
{
	char text[MAX_LINE + 1], *rest = text;

	(void)pass;
	snprintf(text, sizeof(text), "%s", line->text);
	char *command = line_next_command(&rest, NULL);
	const char *address = command ? command_next_word(&command) : "";
	const char *name =
		skip_prefix(address + (skip_prefix(address, "./") ? 2 : 0), BANKS_PATH "/");
	return name ? reserved_add(name, strcspn(name, "/"), err) : 0;
}

int config_reserve_names(const struct config_files *files, struct error *err)
{
	struct config_pass pass = { .visit = reserve_name };

	reserved_begin();
	run_pass(files, &pass);
	reserved_save();
	return pass.failures ? fail_memory(err) : 0;
}

struct caller config_caller(bool restoring)
{
	return (struct caller){ .uid = geteuid(),
				.gid = getegid(),
				.is_daemon = true,
				.restoring = restoring,
				.privileged = true };
}

static int run_line(const struct stage *stage, const struct config_line *line, struct error *err)
{
	const struct caller daemon = config_caller(line->restoring);
	const struct node root = { stage_find(stage, ""), 0 };
	char text[MAX_LINE + 1];

	snprintf(text, sizeof(text), "%s", line->text);
	const int result = ctl_line_run((struct node){ root.dir, node_find(root, CTL_NAME) },
					&daemon, text, err);
	dir_unref(root.dir);
	return result;
}

int config_line_run(const struct config_line *line, struct error *err)
{
	return run_line(NULL, line, err);
}

void config_line_report(const struct config_line *line, const struct error *why)
{
	const size_t length = strlen(line->text);
	const struct error placed = report_line(line, line->text, length, why);

	config_status_add_line(line->text, length, &placed);
}

/* A line that waits for a GPU is reported, but has not failed. */
static int apply_or_defer(struct config_pass *pass, const struct config_line *line,
			  struct error *err)
{
	char gpu[GPU_NAME_SIZE];

	if (pass->stage && !hotplug_would_wait(pass->stage, line->text))
		return 0;
	if (!hotplug_address(line->text, gpu))
		return config_line_run(line, err);
	if (hotplug_run(line, &pass->gpu_wait_ns, err) == 0)
		return 0;
	if (is_shortage(err->code))
		return -1;
	report_line(line, line->text, strlen(line->text), err);
	return 0;
}

void config_apply(const struct config_files *files)
{
	run_pass(files, &(struct config_pass){ apply_or_defer, .reports_text = true,
					       .is_in_force = true });
}

void config_replace_waiting(const struct config_files *files, struct stage *stage)
{
	hotplug_drop_lines();
	hotplug_queue_clears();
	run_pass(files,
		 &(struct config_pass){ apply_or_defer, .is_in_force = true, .stage = stage });
}

/* A card may stop answering at any line, so its stand-in gets the earlier ones too. */
static int try_line(struct config_pass *pass, const struct config_line *line, struct error *err)
{
	char gpu[GPU_NAME_SIZE];
	struct error why;

	if (!hotplug_address(line->text, gpu))
		return run_line(pass->stage, line, err);
	if (stage_add_unknown_gpu(&pass->unknown_gpus, gpu, err) < 0)
		return -1;
	const int on_any_card = run_line(&pass->unknown_gpus, line, &why);
	if (!hotplug_would_wait(pass->stage, line->text) && !hotplug_set_aside(line->text, NULL)) {
		if (run_line(pass->stage, line, err) == 0)
			return 0;
		if (!hotplug_set_aside(line->text, err))
			return -1;
	}
	if (on_any_card < 0)
		*err = why;
	return on_any_card;
}

int config_try(const struct config_files *files, struct stage *stage, struct error *err)
{
	struct config_pass pass = { try_line, .reports_text = true, .stage = stage };

	hotplug_begin_trial();
	const bool is_staged = stage_create(stage, err) == 0 &&
			       stage_create_without_gpus(&pass.unknown_gpus, err) == 0;
	if (is_staged)
		run_pass(files, &pass);
	stage_free(&pass.unknown_gpus);
	if (!is_staged)
		return -1;
	if (pass.failures == 0)
		return 0;
	*err = pass.first_failure;
	if (pass.failures > 1)
		error_set(err, err->code, "%zu lines fail, and first %s", pass.failures,
			  pass.first_failure.text);
	return -1;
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
