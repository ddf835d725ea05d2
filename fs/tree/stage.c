#include "fs/tree/stage.h"

#include "fs/tree/create.h"
#include "fs/tree/tree.h"
#include "pmc/base/array.h"

#include <search.h>

static int compare_paths(const void *a, const void *b)
{
	return strcmp(a, b);
}

struct dir *stage_find(const struct stage *stage, const char *path)
{
	if (!stage)
		return tree_find(path);
	char **found = tfind(path, &stage->by_path, compare_paths);
	return found ? dir_ref(CONTAINER_OF(*found, struct dir, path)) : NULL;
}

static int check_free(const struct dir *dir, struct error *err)
{
	struct dir *real = tree_find(dir->path);
	int result = 0;

	if (real && !real->configured.is_made && real->creator_uid != dir->creator_uid)
		result = fail(err, EEXIST, "user %u has made %s already; rmdir it first",
			      real->creator_uid, real->path);
	dir_unref(real);
	return result;
}

int stage_add(struct stage *stage, struct dir *dir, struct error *err)
{
	if (!stage)
		return tree_add(dir, err);
	if (check_free(dir, err) < 0)
		return -1;
	if (dir_is_in_banks(dir) && stage->banks >= MAX_BANKS)
		return fail(err, E2BIG, "there are %d banks already; remove some", MAX_BANKS);
	if (!ARRAY_GROW(stage->dirs, stage->count) ||
	    !tsearch(dir->path, &stage->by_path, compare_paths))
		return fail_memory(err);
	dir->stage = stage;
	stage->dirs[stage->count++] = dir_ref(dir);
	stage->banks += dir_is_in_banks(dir);
	return 0;
}

static int copy_fixed(struct stage *stage, bool with_gpus, struct error *err)
{
	for (struct dir *real = NULL; (real = tree_next(real));) {
		if (dir_is_in_banks(real) || (!with_gpus && skip_prefix(real->path, "gpu")))
			continue;
		struct dir *copy = dir_create_like(real, err);
		const int result = copy ? stage_add(stage, copy, err) : -1;

		dir_unref(copy);
		if (result < 0) {
			dir_unref(real);
			return -1;
		}
	}
	return 0;
}

int stage_create(struct stage *stage, struct error *err)
{
	return copy_fixed(stage, true, err);
}

int stage_create_without_gpus(struct stage *stage, struct error *err)
{
	return copy_fixed(stage, false, err);
}

int stage_add_unknown_gpu(struct stage *stage, const char *path, struct error *err)
{
	if (tfind(path, &stage->by_path, compare_paths))
		return 0;
	struct dir *dir = dir_create_unknown_gpu(path, err);
	const int result = dir ? stage_add(stage, dir, err) : -1;
	dir_unref(dir);
	return result;
}

void stage_free(struct stage *stage)
{
	for (size_t i = 0; i < stage->count; i++) {
		tdelete(stage->dirs[i]->path, &stage->by_path, compare_paths);
		dir_unref(stage->dirs[i]);
	}
	free(stage->dirs);
}
