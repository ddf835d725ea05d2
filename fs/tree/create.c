#include "fs/tree/create.h"

#include "fs/tree/node.h"
#include "fs/tree/reserved.h"
#include "fs/tree/settings.h"
#include "fs/tree/tree.h"
#include "gpu/gpu.h"
#include "pmc/base/number.h"
#include "pmc/base/thread.h"
#include "pmc/perf/counter.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CLONE_PREFIX "clone."

static pthread_mutex_t gpus_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int gpu_banks;

static struct dir *dir_create(enum dir_kind kind, const char *path, uid_t uid, gid_t gid,
			      struct error *err)
{
	struct dir *dir = dir_allocate(node_count(kind), err);

	if (!dir)
		return NULL;
	dir->kind = kind;
	dir->creator_uid = uid;
	dir->creator_gid = gid;
	dir->created = time(NULL);
	snprintf(dir->path, sizeof(dir->path), "%s", path);
	for (struct node node = { dir, 0 }; node.index < node_count(kind); node.index++)
		dir->access[node.index] = node_default_access(node);
	return dir;
}

static int check_name(const char *name, struct error *err)
{
	static const char allowed[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._@-";
	const char *serial = skip_prefix(name, CLONE_PREFIX);
	uint64_t number;

	if (strlen(name) > MAX_BANK_NAME)
		return fail(err, E2BIG, "a bank's name is at most %d bytes", MAX_BANK_NAME);
	if (!*name || name[strspn(name, allowed)] || !strcmp(name, ".") || !strcmp(name, ".."))
		return fail(err, EINVAL, "a bank's name is made of A-Z a-z 0-9 . _ @ -");
	if (strcmp(name, CLONE_NAME) == 0 || (serial && number_parse(serial, 10, &number)))
		return fail(err, EINVAL, "%s is kept for clones; choose another name", name);
	return 0;
}

struct dir *dir_create_bank(const char *name, const struct caller *creator, struct error *err)
{
	const struct charge charge = { payer(creator), { [RESOURCE_BANKS] = 1 } };
	char path[MAX_NODE_PATH];

	if (name && check_name(name, err) < 0)
		return NULL;
	if (name && !creator->privileged && name_is_reserved(name)) {
		error_set(err, EPERM, "the configuration uses the name %s; choose another", name);
		return NULL;
	}
	if (name)
		snprintf(path, sizeof(path), BANKS_PATH "/%s", name);
	else
		snprintf(path, sizeof(path), BANKS_PATH "/" CLONE_PREFIX "%ju",
			 (uintmax_t)tree_next_clone());
	struct dir *dir =
		dir_create(name ? DIR_NAMED : DIR_CLONE, path,
			   creator->uid ? creator->uid : settings.owner, creator->gid, err);
	if (dir && quota_take(&charge, err) == 0) {
		dir->charge = charge;
		dir->bank = bank_create(path, &perf_source, NULL, settings.slot_count, err);
		if (dir->bank)
			return dir;
	}
	dir_unref(dir);
	return NULL;
}

struct dir *dir_create_like(const struct dir *model, struct error *err)
{
	struct dir *dir =
		dir_create(model->kind, model->path, model->creator_uid, model->creator_gid, err);

	if (!dir || !model->bank)
		return dir;
	struct draft *draft = bank_draft(model->bank, err);
	if (draft)
		dir->bank = bank_create(dir->path, draft->source,
					draft->fixed ? target_ref(draft->target) : NULL,
					settings.slot_count, err);
	draft_free(draft);
	if (dir->bank)
		return dir;
	dir_unref(dir);
	return NULL;
}

/* With a source, the directory gets a bank, which takes over `target`. */
static struct dir *create_fixed(enum dir_kind kind, const char *path, struct source *source,
				struct target *target, struct error *err)
{
	struct bank *bank = NULL;

	if (source &&
	    (!target || !(bank = bank_create(path, source, target, settings.slot_count, err))))
		return NULL;
	struct dir *dir = dir_create(kind, path, settings.owner, getegid(), err);
	if (dir)
		dir->bank = bank;
	else if (bank)
		bank_destroy(bank);
	return dir;
}

struct dir *dir_create_unknown_gpu(const char *path, struct error *err)
{
	return create_fixed(DIR_FIXED, path, &unknown_card, target_create(TARGET_DEVICE, err), err);
}

static int add_fixed(enum dir_kind kind, const char *path, struct source *source,
		     struct target *target, struct error *err)
{
	struct dir *dir = create_fixed(kind, path, source, target, err);
	const int result = dir ? tree_add(dir, err) : -1;

	dir_unref(dir);
	return result;
}

static int add_cpus(const char *path, const char *cpus, struct error *err)
{
	const struct caller root = { .privileged = true };

	return add_fixed(DIR_FIXED, path, &perf_source, target_cpus(cpus, &root, err), err);
}

static void name_gpu(unsigned position, char path[MAX_FILE_NAME])
{
	snprintf(path, MAX_FILE_NAME, "gpu%04u", gpu_identity(gpu_source(position)).index);
}

/* Gives a bank to each of the first `count` GPUs that has none. A negative count is a failure. */
static int add_gpus(int count, struct error *err)
{
	char path[MAX_FILE_NAME];

	GUARD(&gpus_lock);
	for (; gpu_banks < count; gpu_banks++) {
		name_gpu((unsigned)gpu_banks, path);
		struct dir *adopted = tree_find(path);
		dir_unref(adopted);
		if (!adopted && add_fixed(DIR_FIXED, path, gpu_source((unsigned)gpu_banks),
					  target_create(TARGET_DEVICE, err), err) < 0)
			return -1;
	}
	return count < 0 ? -1 : 0;
}

static struct source *find_source(const char *path, struct error *err)
{
	char name[MAX_FILE_NAME];

	if (!skip_prefix(path, "gpu"))
		return &perf_source;
	for (unsigned position = 0; position < gpu_count(); position++) {
		name_gpu(position, name);
		if (strcmp(name, path) != 0)
			continue;
		/* The cards got their banks in this order, and so are adopted in it. */
		gpu_banks = (int)position + 1;
		return gpu_source(position);
	}
	error_set(err, ENODEV, "the state has lost the card of %s, and its bank with it", path);
	return NULL;
}

struct dir *dir_create_again(const struct dir *model, struct error *err)
{
	struct source *source = find_source(model->path, err);
	struct dir *dir = source ? dir_create(model->kind, model->path, model->creator_uid,
					      model->creator_gid, err)
				 : NULL;
	struct target *target = NULL;

	if (dir)
		dir->created = model->created;
	if (!dir || dir->kind == DIR_ROOT || dir->kind == DIR_BANKS)
		return dir;
	if (dir->kind != DIR_FIXED || (target = target_create(TARGET_NONE, err)))
		dir->bank = bank_create(dir->path, source, target, settings.slot_count, err);
	if (dir->bank)
		return dir;
	dir_unref(dir);
	return NULL;
}

void tree_prepare(const struct file_index *files, const struct tree_hooks *hooks)
{
	nodes_use(files);
	tree_hooks = *hooks;
}

int tree_create(const struct file_index *files, const struct tree_hooks *hooks, struct error *err)
{
	struct cpuset present;
	char path[MAX_FILE_NAME];

	tree_prepare(files, hooks);
	const int gpus = gpus_discover(&settings.gpu, err);
	if (gpus < 0 || add_fixed(DIR_ROOT, "", NULL, NULL, err) < 0 ||
	    add_fixed(DIR_BANKS, BANKS_PATH, NULL, NULL, err) < 0 ||
	    cpuset_present(&present, err) < 0)
		return -1;
	cpuset_for_each(cpu, &present) {
		snprintf(path, sizeof(path), "core%04d", cpu);
		if (add_cpus(path, path + strlen("core"), err) < 0)
			return -1;
	}
	return add_cpus("all", "all", err) < 0 ? -1 : add_gpus(gpus, err);
}

int tree_rescan(const char *device, struct error *err)
{
	const int result = add_gpus(gpus_rescan(device, err), err);
	struct dir *root = tree_find("");

	tree_hooks.forget_attributes(node_inode((struct node){ root, 0 }));
	dir_unref(root);
	return result;
}

unsigned tree_count_gpus(void)
{
	return (unsigned)gpu_banks;
}

void tree_destroy(void)
{
	tree_clear();
	reserved_finish();
	gpus_finish();
	gpu_banks = 0;
}
