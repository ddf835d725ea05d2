#include "pmc/sample/dso.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/path.h"
#include "pmc/base/procfs.h"
#include "pmc/base/text.h"
#include "pmc/sample/limits.h"
#include "pmc/sample/sample_log.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/openat2.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static const char deleted[] = " (deleted)";
static atomic_uint all_handles;

/* A file's stamp also serves mappings from before `wall_ns`, when it was last read. */
struct recent_file {
	const struct dso *dso;
	uint64_t wall_ns;
};

static bool statx_cached(int directory, const char *path, struct statx *file)
{
	return statx(directory, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
		     STATX_BASIC_STATS | STATX_MNT_ID, file) == 0;
}

bool file_stat(int fd, bool sync, struct statx *file)
{
	return statx(fd, "", AT_EMPTY_PATH | (sync ? 0 : AT_STATX_DONT_SYNC),
		     STATX_BASIC_STATS | STATX_BTIME, file) == 0;
}

static uint64_t timestamp_ns(struct statx_timestamp time)
{
	return (uint64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

struct file_stamp file_stamp(const struct statx *file)
{
	return (struct file_stamp){ file->stx_size, timestamp_ns(file->stx_mtime),
				    timestamp_ns(file->stx_ctime),
				    file->stx_mask & STATX_BTIME ? timestamp_ns(file->stx_btime)
								 : 0 };
}

/*
 * Counts `fd` against the limits and returns it, or closes it and returns -1 with errno set. A
 * descriptor inside pmcfs is refused, since it would make umount fail.
 */
static int hold_fd(struct dsos *dsos, int fd, unsigned limit, struct statx *file)
{
	if (fd < 0)
		return -1;
	errno = EPERM;
	if (dsos->handles >= limit || all_handles >= MAX_HANDLES_IN_DAEMON ||
	    !statx_cached(fd, "", file) ||
	    path_device_is_own(makedev(file->stx_dev_major, file->stx_dev_minor))) {
		close(fd);
		return -1;
	}
	dsos->handles++;
	all_handles++;
	return fd;
}

static void release_fd(struct dsos *dsos, int fd)
{
	if (fd < 0)
		return;
	close(fd);
	dsos->handles--;
	all_handles--;
}

/* Walks only the dentry cache, so that no file system is waited for. */
static int open_cached(int root, const char *path, uint64_t flags)
{
	return path_resolve(root, path, O_PATH | flags, RESOLVE_CACHED | RESOLVE_NO_SYMLINKS);
}

/* A mount namespace is torn down when its last process exits, so /tmp needs its own handle. */
static int open_tmp(int root)
{
	return open_cached(root, "tmp", O_DIRECTORY);
}

static bool tmp_was_mounted_over(const struct process_root *root)
{
	struct statx now;
	const int tmp = open_tmp(root->fd);

	if (tmp < 0)
		return false;
	const bool differs = statx_cached(tmp, "", &now) && now.stx_mnt_id != root->tmp_mount;
	close(tmp);
	return differs;
}

/* Returns NULL with errno set on failure. */
static const struct process_root *add_root(struct dsos *dsos, const char *path)
{
	struct statx top, tmp = { 0 };
	const int fd = hold_fd(dsos, open(path, O_PATH | O_CLOEXEC), MAX_HANDLES_FOR_ROOTS, &top);

	if (fd < 0)
		return NULL;

	const int tmp_fd = hold_fd(dsos, open_tmp(fd), MAX_HANDLES_FOR_ROOTS, &tmp);
	struct process_root *root = tmp_fd < 0 && is_shortage(errno) ? NULL : malloc(sizeof(*root));
	if (!root) {
		release_fd(dsos, fd);
		release_fd(dsos, tmp_fd);
		return NULL;
	}
	*root = (struct process_root){ dsos->roots, top.stx_mnt_id, top.stx_ino,
				       fd,	    tmp_fd,	    tmp.stx_mnt_id };
	dsos->roots = root;
	return root;
}

bool dsos_find_root(struct dsos *dsos, pid_t thread, const struct process_root **root)
{
	struct statx own, theirs;
	const char *path = PROC_PATH(thread, "root");

	if (!statx_cached(AT_FDCWD, path, &theirs) || !statx_cached(AT_FDCWD, "/", &own))
		return !is_shortage(errno);
	if (theirs.stx_mnt_id == own.stx_mnt_id && theirs.stx_ino == own.stx_ino) {
		*root = NULL;
		return true;
	}

	const struct process_root *found = dsos->roots;
	while (found && (found->mount != theirs.stx_mnt_id || found->inode != theirs.stx_ino))
		found = found->next;
	if (!found || tmp_was_mounted_over(found))
		found = add_root(dsos, path) ?: found;
	if (!found)
		return !is_shortage(errno);
	*root = found;
	return true;
}

static int open_mapped(pid_t thread, uint64_t start, uint64_t end)
{
	char path[80];

	snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, thread, start, end);
	return open(path, O_PATH | O_CLOEXEC);
}

/* Returns `fd` if it is a regular file with this inode number, and otherwise closes it. */
static int check_inode(int fd, uint64_t inode, struct statx *file)
{
	if (fd < 0 ||
	    (file_stat(fd, false, file) && file->stx_ino == inode && S_ISREG(file->stx_mode)))
		return fd;
	close(fd);
	errno = ENOENT;
	return -1;
}

/* A memfd is on the kernel's own tmpfs, whatever it is called, so reading it cannot hang. */
static bool is_elf_memfd(const struct region *region, pid_t thread)
{
	struct statx file, own;
	char magic[SELFMAG] = "";
	const int memfd = memfd_create("", MFD_CLOEXEC);
	const int handle =
		check_inode(open_mapped(thread, region->start, region->end), region->inode, &file);

	if (memfd >= 0 && handle >= 0 && file_stat(memfd, false, &own) &&
	    own.stx_dev_major == file.stx_dev_major && own.stx_dev_minor == file.stx_dev_minor) {
		const int fd = fd_reopen(handle, O_RDONLY | O_NONBLOCK);

		if (fd >= 0 && read(fd, magic, sizeof(magic)) < 0)
			*magic = '\0';
		close_if_open(fd);
	}
	close_if_open(handle);
	close_if_open(memfd);
	return memcmp(magic, ELFMAG, SELFMAG) == 0;
}

bool region_is_jit(const struct region *region, pid_t thread)
{
	static const char *const prefixes[] = { "//anon", "[anon",     "[heap",		"[stack",
						"/SYSV",  "/dev/zero", "/anon_hugepage" };

	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
		if (skip_prefix(region->name, prefixes[i]))
			return true;
	return *region->name == '\0' ||
	       (skip_prefix(region->name, "/memfd:") && !is_elf_memfd(region, thread));
}

static int compare_dsos(const void *left, const void *right)
{
	const struct dso *a = left, *b = right;
	const uint64_t keys[2][7] = {
		{ a->inode, a->device, (uintptr_t)a->root, (uint64_t)a->jit_pid, a->jit_owner,
		  (uintptr_t)a->jit_parent, a->kind },
		{ b->inode, b->device, (uintptr_t)b->root, (uint64_t)b->jit_pid, b->jit_owner,
		  (uintptr_t)b->jit_parent, b->kind },
	};

	return memcmp(keys[0], keys[1], sizeof(keys[0]))
		       ?: memcmp(&a->stamp, &b->stamp, sizeof(a->stamp))
		       ?: strcmp(a->path, b->path);
}

static struct dso *intern(struct dsos *dsos, const struct dso *key)
{
	struct dso **found = tfind(key, &dsos->tree, compare_dsos);
	if (found)
		return *found;

	const size_t path_size = strlen(key->path) + 1;
	struct dso *dso =
		ARRAY_GROW(dsos->list, dsos->count) ? malloc(sizeof(*dso) + path_size) : NULL;
	if (!dso)
		return NULL;
	*dso = *key;
	dso->path = memcpy(dso + 1, key->path, path_size);
	if (!tsearch(dso, &dsos->tree, compare_dsos)) {
		free(dso);
		return NULL;
	}
	dsos->list[dsos->count++] = dso;
	dso->number = dsos->count;
	dsos->bytes += sizeof(*dso) + path_size;
	return dso;
}

/* The PID is that in the name of /tmp/perf-PID.map. For a process that is gone it is guessed. */
const struct dso *dsos_add_jit(struct dsos *dsos, const struct mapping_task *task)
{
	uint64_t pids[33];
	char *status = status_read(task->process);

	if (!status && is_shortage(errno))
		return NULL;

	const size_t levels = status ? status_numbers(status, "NStgid", 10, pids, 33) : 0;
	const uid_t owner = status	       ? (uid_t)status_number(status, "Uid", 10)
			    : task->jit_parent ? task->jit_parent->latest_owner
					       : 0;
	free(status);
	return intern(dsos,
		      &(struct dso){ DSO_JIT, task->root, "//anon", .chooser = task->chooser,
				     .pin = -1,
				     .jit_pid = levels && pids[levels - 1] ? (pid_t)pids[levels - 1]
									   : task->process,
				     .jit_owner = owner, .jit_parent = task->jit_parent,
				     .latest_root = task->root, .latest_owner = owner });
}

void dsos_review_jit(struct dsos *dsos, struct dso *dso, pid_t process)
{
	const struct process_root *root = dso->latest_root;
	char *status = status_read(process);

	if (status)
		dso->latest_owner = (uid_t)status_number(status, "Uid", 10);
	free(status);
	dsos_find_root(dsos, process, &root);
	dso->latest_root = root;
}

/* Takes over `fd`. Half of the daemon's handles are left for those that have to last. */
static void add_interim(struct dsos *dsos, struct dso *dso, int fd, pid_t process)
{
	if (dso->kept || dso->pin >= 0 || dso->has_interim ||
	    dsos->interim_count >= MAX_INTERIM_HANDLES ||
	    all_handles >= MAX_HANDLES_IN_DAEMON / 2 ||
	    !ARRAY_GROW(dsos->interims, dsos->interim_count)) {
		close(fd);
		return;
	}
	dsos->interims[dsos->interim_count++] = (struct interim_handle){ dso, fd, process, NEVER };
	dso->has_interim = true;
	all_handles++;
}

static void close_interim(struct dsos *dsos, size_t index)
{
	const struct interim_handle interim = dsos->interims[index];

	dsos->interims[index] = dsos->interims[--dsos->interim_count];
	interim.dso->has_interim = false;
	all_handles--;
	close(interim.fd);
}

void dsos_hold_interim(struct dsos *dsos, struct dso *dso, pid_t process, uint64_t start,
		       uint64_t end)
{
	struct statx file;
	const int fd = check_inode(open_mapped(process, start, end), dso->inode, &file);

	if (fd >= 0)
		add_interim(dsos, dso, fd, process);
}

int dsos_copy_interim(const struct dsos *dsos, const struct dso *dso)
{
	for (size_t i = 0; i < dsos->interim_count; i++)
		if (dsos->interims[i].dso == dso)
			return fcntl(dsos->interims[i].fd, F_DUPFD_CLOEXEC, 0);
	return -1;
}

void dsos_drop_interim(struct dsos *dsos, const struct dso *dso)
{
	for (size_t i = dsos->interim_count; i-- > 0;)
		if (dsos->interims[i].dso == dso)
			close_interim(dsos, i);
}

void dsos_note_exit(struct dsos *dsos, pid_t process, uint64_t time_ns)
{
	for (size_t i = 0; i < dsos->interim_count; i++)
		if (!process || dsos->interims[i].process == process)
			dsos->interims[i].exit_ns = MIN(dsos->interims[i].exit_ns, time_ns);
}

bool dsos_release_interims(struct dsos *dsos, uint64_t time_ns)
{
	bool more = false;

	for (size_t i = dsos->interim_count; i-- > 0;) {
		if (dsos->interims[i].exit_ns == NEVER || dsos->interims[i].dso->is_queued)
			continue;
		if (dsos->interims[i].exit_ns <= time_ns)
			close_interim(dsos, i);
		else
			more = true;
	}
	return more;
}

static bool stat_by_path(const struct dso *dso, struct statx *file)
{
	const int fd = check_inode(dso->root ? open_cached(dso->root->fd, dso->path + 1, 0)
					     : open_cached(AT_FDCWD, dso->path, 0),
				   dso->inode, file);

	close_if_open(fd);
	return fd >= 0;
}

static uint64_t recent_key(dev_t device, const struct process_root *root)
{
	return hash_pair(device, (uintptr_t)root);
}

static void note_recent(struct dsos *dsos, const struct dso *dso)
{
	dsos->recent.value_size = sizeof(struct recent_file);
	struct recent_file *recent =
		pairmap_add(&dsos->recent, dso->inode, recent_key(dso->device, dso->root));
	if (recent)
		*recent = (struct recent_file){ dso, 0 };
}

const struct dso *dsos_find_recent(struct dsos *dsos, const struct region *region,
				   const struct process_root *root, uint64_t wall_ns)
{
	struct recent_file *recent =
		pairmap_find(&dsos->recent, region->inode, recent_key(region->device, root));
	const struct dso *dso = recent ? recent->dso : NULL;
	struct statx file;

	if (!dso || dso->device != region->device || dso->root != root ||
	    dso->stamp.changed_ns > wall_ns || strcmp(dso->path, region->name) != 0)
		return NULL;
	if (wall_ns < recent->wall_ns)
		return dso;

	const uint64_t now_ns = clock_now_ns() + clock_wall_offset_ns();
	if (!stat_by_path(dso, &file))
		return NULL;
	const struct file_stamp stamp = file_stamp(&file);
	if (memcmp(&stamp, &dso->stamp, sizeof(stamp)) != 0)
		return NULL;
	recent->wall_ns = now_ns;
	return dso;
}

/* `needs_pin` means that the path may not find the file later. */
static const struct dso *add_file(struct dsos *dsos, struct dso *key, const struct region *region,
				  const struct mapping_task *task, bool needs_pin)
{
	struct statx file;
	const int fd = check_inode(open_mapped(task->thread, region->start, region->end),
				   region->inode, &file);

	if (fd < 0 && needs_pin && is_shortage(errno))
		return NULL;
	key->kind = DSO_FILE;
	key->device = region->device;
	key->inode = region->inode;
	/* For a process that has gone, the file at the path counts if it has not changed since. */
	if (fd >= 0 || (stat_by_path(key, &file) && timestamp_ns(file.stx_ctime) <= task->wall_ns))
		key->stamp = file_stamp(&file);

	struct dso *dso = intern(dsos, key);
	if (dso && key->stamp.changed_ns)
		note_recent(dsos, dso);
	if (fd < 0 || !dso)
		close_if_open(fd);
	else if (dso->pin < 0 && (needs_pin || task->always_pin))
		dso->pin = hold_fd(dsos, fd, MAX_HANDLES_FOR_FILES, &file);
	else
		add_interim(dsos, dso, fd, task->process);
	return dso;
}

const struct dso *dsos_add(struct dsos *dsos, const struct region *region,
			   const struct mapping_task *task)
{
	char path[PATH_MAX];
	struct dso key = { DSO_NAMELESS, task->root, path, .chooser = task->chooser, .pin = -1 };
	const char *suffix = strrchr(region->name, ' ');
	const bool is_deleted = suffix && strcmp(suffix, deleted) == 0;

	snprintf(path, sizeof(path), "%.*s", is_deleted ? (int)(suffix - region->name) : PATH_MAX,
		 region->name);
	if (*path == '/' && !path_device_is_own(region->device))
		return add_file(dsos, &key, region, task, task->root || is_deleted);
	/* A 32-bit process has another vDSO than a 64-bit one. */
	if (strcmp(path, "[vdso]") == 0 && (region->start > UINT32_MAX) == (sizeof(void *) > 4))
		key.kind = DSO_VDSO;
	key.root = NULL;
	return intern(dsos, &key);
}

static int add_binary(struct dsos *dsos, struct binary *binary, uid_t payer, struct error *err)
{
	const uint64_t bytes = dsos->charge.amounts[RESOURCE_PROGRAM_BYTES] + binary_bytes(binary) +
			       sizeof(*binary);
	const struct charge charge = { payer, { [RESOURCE_PROGRAM_BYTES] = bytes } };

	if (bytes > MAX_KEPT_BYTES)
		return fail(err, EFBIG, "the bank has reached max_kept_bytes; reset it");
	if (!ARRAY_GROW(dsos->binaries, dsos->binary_count))
		return fail_memory(err);
	struct binary *copy = allocate(sizeof(*copy), err);
	if (!copy || quota_exchange(&dsos->charge, &charge, 1, err) < 0) {
		free(copy);
		return -1;
	}
	dsos->charge = charge;
	*copy = *binary;
	*binary = (struct binary){ 0 };
	dsos->binaries[dsos->binary_count++] = copy;
	return 0;
}

int dsos_keep(struct dsos *dsos, struct dso *dso, struct binary *binary, uid_t payer,
	      struct error *err)
{
	size_t i = 0;

	while (i < dsos->binary_count && !binaries_equal(dsos->binaries[i], binary))
		i++;
	const int result = i < dsos->binary_count ? 0 : add_binary(dsos, binary, payer, err);
	if (result == 0)
		dso->kept = dsos->binaries[i];
	binary_free(binary);
	return result;
}

void dsos_transfer_dso(struct state_io *io, const struct dsos *dsos, const struct dso **dso)
{
	const size_t number = state_number(io, *dso ? (*dso)->number : 0);

	state_require(number <= dsos->count);
	if (io->loading)
		*dso = number ? dsos->list[number - 1] : NULL;
}

void dsos_transfer_root(struct state_io *io, const struct dsos *dsos,
			const struct process_root **root)
{
	const struct process_root *at = dsos->roots;
	size_t place = *root != NULL;

	for (; *root && at != *root; at = at->next)
		place++;
	STATE(io, place);
	for (size_t i = 1; io->loading && at && i < place; i++)
		at = at->next;
	if (io->loading)
		*root = place ? at : NULL;
}

static void transfer_roots(struct state_io *io, struct dsos *dsos)
{
	for (struct process_root **root = &dsos->roots; state_number(io, *root != NULL);
	     root = &(*root)->next) {
		if (!*root)
			*root = state_allocate(sizeof(**root));
		STATE(io, (*root)->mount, (*root)->inode, (*root)->tmp_mount);
		state_fd(io, &(*root)->fd);
		state_fd(io, &(*root)->tmp);
	}
}

static void transfer_dso(struct state_io *io, struct dsos *dsos, struct dso *dso)
{
	const struct process_root *latest_root = dso->latest_root;
	char *path = (char *)dso->path;
	size_t kept = dso->kept != NULL;
	int pin = dso->pin;

	while (kept && dsos->binaries[kept - 1] != dso->kept)
		kept++;
	STATE(io, dso->kind, dso->device, dso->inode, dso->chooser, dso->jit_pid, dso->jit_owner,
	      dso->latest_owner, kept);
	STATE(io, dso->stamp.size, dso->stamp.modified_ns, dso->stamp.changed_ns,
	      dso->stamp.born_ns);
	STATE(io, dso->is_public, dso->broken_until_ns, dso->has_interim, dso->is_queued,
	      dso->attempts, dso->due_ns, dso->sampled_ns);
	state_string(io, &path);
	state_fd(io, &pin);
	dsos_transfer_root(io, dsos, &dso->root);
	dsos_transfer_root(io, dsos, &latest_root);
	dsos_transfer_dso(io, dsos, &dso->jit_parent);
	if (!io->loading)
		return;
	state_require(path && kept <= dsos->binary_count);
	dso->path = path;
	dso->pin = pin;
	dso->latest_root = latest_root;
	dso->kept = kept ? dsos->binaries[kept - 1] : NULL;
	state_allocated(intern(dsos, dso));
	free(path);
}

void dsos_transfer(struct state_io *io, struct dsos *dsos)
{
	const size_t count = state_number(io, dsos->count);

	STATE(io, dsos->handles);
	charge_transfer(io, &dsos->charge);
	transfer_roots(io, dsos);
	STATE_ARRAY(io, dsos->binaries, dsos->binary_count);
	for (size_t i = 0; i < dsos->binary_count; i++) {
		if (io->loading)
			dsos->binaries[i] = state_allocate(sizeof(struct binary));
		binary_transfer(io, dsos->binaries[i]);
	}
	for (size_t i = 0; i < count; i++)
		transfer_dso(io, dsos, io->loading ? &(struct dso){ 0 } : dsos->list[i]);
	STATE_ARRAY(io, dsos->interims, dsos->interim_count);
	for (size_t i = 0; i < dsos->interim_count; i++) {
		struct interim_handle *interim = &dsos->interims[i];

		dsos_transfer_dso(io, dsos, (const struct dso **)&interim->dso);
		state_fd(io, &interim->fd);
		STATE(io, interim->process, interim->exit_ns);
	}
	if (io->loading)
		all_handles += dsos->handles + (unsigned)dsos->interim_count;
}

static void free_dso(void *item)
{
	struct dso *dso = item;

	close_if_open(dso->pin);
	free(dso);
}

void dsos_free(struct dsos *dsos)
{
	for (struct process_root *root = dsos->roots, *next; root; root = next) {
		next = root->next;
		release_fd(dsos, root->fd);
		release_fd(dsos, root->tmp);
		free(root);
	}
	while (dsos->interim_count)
		close_interim(dsos, 0);
	free(dsos->interims);
	for (size_t i = 0; i < dsos->binary_count; i++) {
		binary_free(dsos->binaries[i]);
		free(dsos->binaries[i]);
	}
	free(dsos->binaries);
	quota_return(&dsos->charge);
	tdestroy(dsos->tree, free_dso);
	free(dsos->list);
	pairmap_clear(&dsos->recent);
	all_handles -= dsos->handles;
	*dsos = (struct dsos){ 0 };
}
