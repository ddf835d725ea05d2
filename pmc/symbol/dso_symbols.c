#include "pmc/symbol/dso_symbols.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/path.h"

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

/* It may outlive the reader, if a file system hangs. */
struct symbols_job {
	struct history *history;
	const struct dso *dso;
	struct caller reader;
	size_t budget;
	int roots[2]; /* the process's, or -1, and the daemon's */
	int shortage; /* an errno, or 0 */
	struct dso_symbols dso_symbols;
	uint64_t overdue_ns;
	LIST_ENTRY(symbols_job) link;
};

static pthread_mutex_t jobs_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, symbols_job) jobs;

struct mapping_check {
	uintptr_t address;
	const struct dso *dso;
	bool matches;
};

/* Only some errnos say that there is nothing for this reader. Any other may pass. */
static void note_failure(struct symbols_job *job, int code)
{
	static const int answers[] = { 0,      ENOENT, ENOTDIR, EACCES,	      EPERM,
				       EINVAL, ELOOP,  EXDEV,	ENAMETOOLONG, ENODEV };

	for (size_t i = 0; i < ARRAY_LEN(answers); i++)
		if (code == answers[i])
			return;
	if (is_shortage(code))
		job->shortage = code;
	job->dso_symbols.incomplete = true;
}

static int check_open(struct symbols_job *job, int fd, int code)
{
	if (fd < 0)
		note_failure(job, code);
	return fd;
}

static bool check_stat(struct symbols_job *job, int fd, struct stat *file)
{
	return fstat(fd, file) == 0 || (note_failure(job, errno), false);
}

static int try_open(struct symbols_job *job, int root, const char *path)
{
	struct error err = { 0 };
	const int fd = root < 0 ? -1 : path_open(root, path, S_IFREG, &err);

	return check_open(job, fd, err.code);
}

/* A handle leads past directories and namespaces that may be closed to the reader. */
static bool may_use_handles(const struct symbols_job *job)
{
	return job->reader.privileged || job->reader.uid == job->dso->chooser;
}

static uint64_t timespec_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static bool check_probe(const struct region *region, void *context)
{
	struct mapping_check *probe = context;

	probe->matches = region->start == probe->address && region->device == probe->dso->device &&
			 region->inode == probe->dso->inode;
	return !probe->matches;
}

/* On btrfs and overlayfs, stat and mappings give a file different numbers. So this maps it. */
static bool maps_as(struct symbols_job *job, int fd)
{
	void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	struct mapping_check probe = { (uintptr_t)page, job->dso, false };

	if (page == MAP_FAILED) {
		note_failure(job, errno);
		return false;
	}
	note_failure(job, regions_visit(0, check_probe, &probe));
	munmap(page, 1);
	return probe.matches;
}

/* Inode numbers are used again and files are rewritten, so the time of the last change counts. */
static void read_if_same(struct symbols_job *job, int fd, bool pinned)
{
	const struct dso *dso = job->dso;
	struct stat file;

	if (fd < 0)
		return;
	if (check_stat(job, fd, &file) &&
	    (pinned || (file.st_dev == dso->device && file.st_ino == dso->inode) ||
	     maps_as(job, fd))) {
		binary_read(&job->dso_symbols.binary, fd, job->budget);
		if (check_stat(job, fd, &file))
			job->dso_symbols.since_ns =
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
	for (size_t i = 0; i < 2 && job->dso_symbols.since_ns == NEVER; i++)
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
		note_failure(job, errno);
	return (uint32_t)crc;
}

static bool belongs(struct symbols_job *job, const struct binary *debug, int fd)
{
	const struct binary *binary = &job->dso_symbols.binary;

	if (!binary->build_id_size)
		return checksum(job, fd) == binary->debug_crc;
	return binary->build_id_size == debug->build_id_size &&
	       memcmp(binary->build_id, debug->build_id, binary->build_id_size) == 0;
}

static void try_debug_file(struct symbols_job *job, const char *path)
{
	struct binary *binary = &job->dso_symbols.binary;

	for (size_t i = 0; i < 2 && binary->stripped && !binary->table.failed; i++) {
		struct binary debug = { 0 };
		const int fd = try_open(job, job->roots[i], path);

		if (fd < 0)
			continue;
		binary_read(&debug, fd, job->budget);
		job->dso_symbols.incomplete |= debug.table.unread;
		if (debug.table.failed ||
		    (!debug.stripped && debug.table.count && belongs(job, &debug, fd))) {
			symtab_free(&binary->table);
			binary->table = debug.table;
			binary->stripped = false;
		} else {
			symtab_free(&debug.table);
		}
		close(fd);
	}
}

/* The places are those that GDB looks in. */
static void read_debug_file(struct symbols_job *job)
{
	static const char *const around[][2] = { { "", "" },
						 { "", "/.debug" },
						 { "/usr/lib/debug", "" } };
	const struct binary *binary = &job->dso_symbols.binary;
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
		snprintf(path, sizeof(path), "%s%.*s%s/%s", around[i][0],
			 (int)(strrchr(file, '/') - file), file, around[i][1], binary->debug_link);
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
		symtab_read_jit_map(&job->dso_symbols.binary.table, fd, job->budget);
		job->dso_symbols.since_ns = 0;
	}
	close(fd);
}

static void load(void *argument)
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
	job->dso_symbols.incomplete |= job->dso_symbols.binary.table.unread;
	if (job->roots[1] >= 0)
		close(job->roots[1]);
}

static void discard(void *argument)
{
	struct symbols_job *job = argument;

	pthread_mutex_lock(&jobs_lock);
	LIST_REMOVE(job, link);
	pthread_mutex_unlock(&jobs_lock);
	symtab_free(&job->dso_symbols.binary.table);
	history_unref(job->history);
	free(job);
}

/* Waiting for the same file again would only use up the reader's time and threads. */
static bool is_stuck(const struct dso *dso, uid_t uid)
{
	const uint64_t now_ns = clock_now_ns();
	const struct symbols_job *job;
	bool stuck = false;

	pthread_mutex_lock(&jobs_lock);
	LIST_FOREACH(job, &jobs, link)
		stuck |= job->dso == dso && job->reader.uid == uid && job->overdue_ns <= now_ns;
	pthread_mutex_unlock(&jobs_lock);
	return stuck;
}

/* Leaves `module` as it is if the job overruns. */
static int run_job(struct dso_symbols *dso_symbols, struct history *history, const struct dso *dso,
		   const struct caller *caller, size_t budget, struct error *err)
{
	const uint64_t overdue_ns = clock_now_ns() + CALLER_TIME_LIMIT_S * NS_PER_S;
	struct symbols_job *job = allocate(sizeof(*job), err);

	if (!job)
		return -1;
	*job = (struct symbols_job){
		history_ref(history),	 dso, *caller, budget, .dso_symbols.since_ns = NEVER,
		.overdue_ns = overdue_ns
	};
	pthread_mutex_lock(&jobs_lock);
	LIST_INSERT_HEAD(&jobs, job, link);
	pthread_mutex_unlock(&jobs_lock);
	/* A reader with too many stuck threads gets ETIMEDOUT at once, and would get no names. */
	if (caller_run(caller, load, discard, job, err) < 0)
		return err->code == ETIMEDOUT && clock_now_ns() >= overdue_ns ? 0 : -1;

	const int code = job->dso_symbols.binary.table.failed ? ENOMEM : job->shortage;
	if (!code) {
		*dso_symbols = job->dso_symbols;
		job->dso_symbols.binary.table = (struct symtab){ 0 };
	}
	discard(job);
	errno = code;
	return code ? fail_errno(err, "cannot read symbols") : 0;
}

int dso_symbols_load(struct dso_symbols *dso_symbols, struct history *history,
		     const struct dso *dso, const struct caller *caller, size_t budget,
		     struct error *err)
{
	const bool has_symbols = dso->kind != DSO_NAMELESS;

	*dso_symbols = (struct dso_symbols){ .since_ns = NEVER, .incomplete = has_symbols };
	if (has_symbols && !is_stuck(dso, caller->uid) &&
	    run_job(dso_symbols, history, dso, caller, budget, err) < 0)
		return -1;
	if (dso_symbols->incomplete && history)
		history->incomplete_loads++;
	return 0;
}
