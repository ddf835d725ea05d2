#include "pmc/symbol/dso_symbols.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/path.h"
#include "pmc/base/thread.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum {
	MAX_CHECKSUMMED_BYTES = 1 << 30
};

/* The argument of caller_run. It outlives the read if a file system hangs. */
struct symbols_job {
	struct history *history;
	const struct dso *dso;
	struct caller reader;
	size_t budget;
	int roots[2]; /* root directories: the process's (or -1), then the daemon's */
	int shortage; /* an errno, or 0 */
	struct dso_symbols result;
	uint64_t deadline_ns;
	LIST_ENTRY(symbols_job) link;
};

static pthread_mutex_t jobs_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, symbols_job) jobs;

struct mapping_check {
	uintptr_t address;
	const struct dso *dso;
	bool matches;
};

/* A permanent errno means that this reader has no such file. Any other is worth a retry. */
static void record_errno(struct symbols_job *job, int code)
{
	static const int permanent[] = { 0,	 ENOENT, ENOTDIR, EACCES,	EPERM,
					 EINVAL, ELOOP,	 EXDEV,	  ENAMETOOLONG, ENODEV };

	for (size_t i = 0; i < ARRAY_LEN(permanent); i++)
		if (code == permanent[i])
			return;
	if (is_shortage(code))
		job->shortage = code;
	job->result.incomplete = true;
}

static int check_open(struct symbols_job *job, int fd, int code)
{
	if (fd < 0)
		record_errno(job, code);
	return fd;
}

static bool check_stat(struct symbols_job *job, int fd, struct stat *file)
{
	return fstat(fd, file) == 0 || (record_errno(job, errno), false);
}

static int try_open(struct symbols_job *job, int root, const char *path)
{
	struct error err = { 0 };
	const int fd = root < 0 ? -1 : path_open(root, path, S_IFREG, &err);

	return check_open(job, fd, err.code);
}

/* Held O_PATH descriptors bypass directories and namespaces that may be closed to the reader. */
static bool may_use_handles(const struct symbols_job *job)
{
	return job->reader.privileged || job->reader.uid == job->dso->chooser;
}

static uint64_t timespec_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static bool check_region(const struct region *region, void *context)
{
	struct mapping_check *check = context;

	check->matches = region->start == check->address && region->device == check->dso->device &&
			 region->inode == check->dso->inode;
	return !check->matches;
}

/*
 * On btrfs and overlayfs, stat and /proc/PID/maps give different device and inode numbers. So map
 * the file and compare what /proc/PID/maps shows for it.
 */
static bool mapping_matches(struct symbols_job *job, int fd)
{
	void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	struct mapping_check check = { (uintptr_t)page, job->dso, false };

	if (page == MAP_FAILED) {
		record_errno(job, errno);
		return false;
	}
	record_errno(job, regions_visit(0, check_region, &check));
	munmap(page, 1);
	return check.matches;
}

/*
 * Reads `fd` if it is the mapped file, and closes it. Inode numbers are reused and files are
 * rewritten, so since_ns records the last change.
 */
static void read_if_same(struct symbols_job *job, int fd, bool pinned)
{
	const struct dso *dso = job->dso;
	struct stat file;

	if (fd < 0)
		return;
	if (check_stat(job, fd, &file) &&
	    (pinned || (file.st_dev == dso->device && file.st_ino == dso->inode) ||
	     mapping_matches(job, fd))) {
		binary_read(&job->result.binary, fd, job->budget);
		if (check_stat(job, fd, &file))
			job->result.since_ns =
				pinned && timespec_ns(file.st_mtim) == dso->modified_ns
					? dso->changed_ns
					: timespec_ns(file.st_ctim);
	}
	close(fd);
}

static void read_dso(struct symbols_job *job)
{
	const int pin = job->dso->pin;
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", pin);
	if (pin >= 0 && may_use_handles(job)) {
		const int fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

		read_if_same(job, check_open(job, fd, errno), true);
	}
	for (size_t i = 0; i < 2 && job->result.since_ns == NEVER; i++)
		read_if_same(job, try_open(job, job->roots[i], job->dso->path), false);
}

static uint32_t checksum(struct symbols_job *job, int fd)
{
	unsigned char block[16 << 10];
	uLong crc = 0;
	ssize_t length = 0;

	for (off_t at = 0;
	     at < MAX_CHECKSUMMED_BYTES && (length = pread(fd, block, sizeof(block), at)) > 0;
	     at += length)
		crc = crc32(crc, block, (uInt)length);
	if (length < 0)
		record_errno(job, errno);
	return (uint32_t)crc;
}

static bool debug_file_matches(struct symbols_job *job, const struct binary *debug, int fd)
{
	const struct binary *binary = &job->result.binary;

	if (!binary->build_id_size)
		return checksum(job, fd) == binary->debug_crc;
	return binary->build_id_size == debug->build_id_size &&
	       memcmp(binary->build_id, debug->build_id, binary->build_id_size) == 0;
}

static void try_debug_file(struct symbols_job *job, const char *path)
{
	struct binary *binary = &job->result.binary;

	for (size_t i = 0; i < 2 && binary->stripped && !binary->table.failed; i++) {
		struct binary debug = { 0 };
		const int fd = try_open(job, job->roots[i], path);

		if (fd < 0)
			continue;
		binary_read(&debug, fd, job->budget);
		job->result.incomplete |= debug.table.unread;
		if (debug.table.failed ||
		    (!debug.stripped && debug.table.count && debug_file_matches(job, &debug, fd))) {
			symtab_free(&binary->table);
			binary->table = debug.table;
			binary->stripped = false;
		} else {
			symtab_free(&debug.table);
		}
		close(fd);
	}
}

/* Looks where GDB does: by build id, then by .gnu_debuglink. */
static void read_debug_file(struct symbols_job *job)
{
	static const char *const directories[][2] = { { "", "" },
						      { "", "/.debug" },
						      { "/usr/lib/debug", "" } };
	const struct binary *binary = &job->result.binary;
	const char *file = job->dso->path;
	char path[PATH_MAX + NAME_MAX + 32], hex[2 * MAX_BUILD_ID + 1];

	for (size_t i = 0; i < binary->build_id_size; i++)
		snprintf(hex + 2 * i, 3, "%02x", binary->build_id[i]);
	if (binary->build_id_size) {
		snprintf(path, sizeof(path), "/usr/lib/debug/.build-id/%.2s/%s.debug", hex,
			 hex + 2);
		try_debug_file(job, path);
	}
	for (size_t i = 0; i < 3 && *binary->debug_link; i++) {
		snprintf(path, sizeof(path), "%s%.*s%s/%s", directories[i][0],
			 (int)(strrchr(file, '/') - file), file, directories[i][1],
			 binary->debug_link);
		try_debug_file(job, path);
	}
}

/* Anyone can plant a file in /tmp, so it must be the process's own, root's or the reader's. */
static void read_jit_map(struct symbols_job *job)
{
	const struct dso *dso = job->dso;
	const bool has_tmp = job->roots[0] >= 0 && dso->root->tmp >= 0;
	struct stat file;
	char path[32];

	snprintf(path, sizeof(path), "%s/perf-%d.map", has_tmp ? "" : "/tmp", dso->jit_pid);
	const int fd =
		try_open(job, has_tmp ? dso->root->tmp : job->roots[dso->root ? 0 : 1], path);
	if (fd < 0)
		return;
	if (check_stat(job, fd, &file) &&
	    (file.st_uid == dso->jit_owner || file.st_uid == 0 || file.st_uid == job->reader.uid)) {
		symtab_read_jit_map(&job->result.binary.table, fd, job->budget);
		job->result.since_ns = 0;
	}
	close(fd);
}

static void load_symbols(void *argument)
{
	struct symbols_job *job = argument;
	struct error err = { 0 };

	job->roots[0] = job->dso->root && may_use_handles(job) ? job->dso->root->fd : -1;
	job->roots[1] = root_open(0, &err);
	check_open(job, job->roots[1], err.code);
	if (job->dso->kind == DSO_JIT) {
		read_jit_map(job);
	} else {
		read_dso(job);
		read_debug_file(job);
	}
	job->result.incomplete |= job->result.binary.table.unread;
	if (job->roots[1] >= 0)
		close(job->roots[1]);
}

static void free_job(void *argument)
{
	struct symbols_job *job = argument;

	pthread_mutex_lock(&jobs_lock);
	LIST_REMOVE(job, link);
	pthread_mutex_unlock(&jobs_lock);
	symtab_free(&job->result.binary.table);
	history_unref(job->history);
	free(job);
}

/* Whether this user's earlier job for the dso is overdue. Another would hang in the same way. */
static bool is_stuck(const struct dso *dso, uid_t uid)
{
	const uint64_t now_ns = clock_now_ns();
	const struct symbols_job *job;
	bool stuck = false;

	GUARD(&jobs_lock);
	LIST_FOREACH(job, &jobs, link)
		stuck |= job->dso == dso && job->reader.uid == uid && job->deadline_ns <= now_ns;
	return stuck;
}

/* A job that times out is no failure, and leaves `symbols` unchanged. */
static int run_job(struct dso_symbols *symbols, struct history *history, const struct dso *dso,
		   const struct caller *caller, size_t budget, struct error *err)
{
	const uint64_t deadline_ns = clock_now_ns() + CALLER_TIME_LIMIT_S * NS_PER_S;
	struct symbols_job *job = allocate(sizeof(*job), err);

	if (!job)
		return -1;
	*job = (struct symbols_job){
		history_ref(history),	   dso, *caller, budget, .result.since_ns = NEVER,
		.deadline_ns = deadline_ns
	};
	pthread_mutex_lock(&jobs_lock);
	LIST_INSERT_HEAD(&jobs, job, link);
	pthread_mutex_unlock(&jobs_lock);
	/* ETIMEDOUT before the deadline means MAX_STUCK_PER_USER, which the reader must see. */
	if (caller_run(caller, load_symbols, free_job, job, err) < 0)
		return err->code == ETIMEDOUT && clock_now_ns() >= deadline_ns ? 0 : -1;

	const int code = job->result.binary.table.failed ? ENOMEM : job->shortage;
	if (!code) {
		*symbols = job->result;
		job->result.binary.table = (struct symtab){ 0 };
	}
	free_job(job);
	errno = code;
	return code ? fail_errno(err, "cannot read symbols") : 0;
}

int dso_symbols_load(struct dso_symbols *symbols, struct history *history, const struct dso *dso,
		     const struct caller *caller, size_t budget, struct error *err)
{
	const bool has_symbols = dso->kind != DSO_NAMELESS;

	*symbols = (struct dso_symbols){ .since_ns = NEVER, .incomplete = has_symbols };
	if (has_symbols && !is_stuck(dso, caller->uid) &&
	    run_job(symbols, history, dso, caller, budget, err) < 0)
		return -1;
	if (symbols->incomplete && history)
		history->incomplete_loads++;
	return 0;
}
