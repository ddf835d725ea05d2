#include "fs/load.h"

#include "fs/lines.h"
#include "fs/order.h"
#include "fs/refusals.h"
#include "fs/tree.h"
#include "pmc/base/log.h"

#include <stdio.h>
#include <unistd.h>

struct loading {
	const char *path;
	unsigned line;
	struct node ctl;
};

int config_read(const char *path, struct text *config, struct error *err)
{
	FILE *file = fopen(path, "re");
	char block[BUFSIZ];
	int result = 0;

	if (!file)
		return fail_errno(err, "cannot read %s", path);
	for (size_t got; config->length <= MAX_CONFIG_BYTES && !config->failed &&
			 (got = fread(block, 1, sizeof(block), file)) > 0;)
		text_append(config, block, got);
	if (ferror(file))
		result = fail_errno(err, "cannot read %s", path);
	else if (config->failed)
		result = fail_memory(err);
	else if (config->length > MAX_CONFIG_BYTES)
		result = fail(err, E2BIG, "%s is over %d MiB", path, MAX_CONFIG_BYTES >> 20);
	fclose(file);
	return result;
}

static int apply_line(const char *bytes, size_t length, void *context, struct error *err)
{
	struct loading *loading = context;
	const struct caller daemon = { .uid = geteuid(), .gid = getegid(), .privileged = true };
	char line[MAX_LINE + 1];
	struct error why;

	loading->line++;
	if (line_clean(line, bytes, length, &why) == 0 &&
	    order_run(loading->ctl, &daemon, line, &why) == 0)
		return 0;
	error_set(err, why.code, "%s:%u: %s", loading->path, loading->line, why.text);
	log_error("%s", err->text);
	refusal_record(loading->ctl, daemon.uid, bytes, length, err);
	return 0;
}

void config_apply(const char *path, const struct text *config)
{
	struct home *root = tree_find("");
	struct loading loading = { .path = path, .ctl = { root, node_find(root, "ctl") } };
	struct text tail = { 0 };
	struct error err;

	lines_feed(&tail, config->data, config->length, true, apply_line, &loading, &err);
	home_unref(root);
}
