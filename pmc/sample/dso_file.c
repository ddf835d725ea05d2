#include "pmc/sample/dso_file.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/pairmap.h"
#include "pmc/base/path.h"
#include "pmc/base/thread.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* The argument of caller_run, which opens the next candidate. It outlives a file system that hangs.
 */
struct file_job {
	struct history *history;
	const struct dso *dso;
	struct caller reader;
	struct group_list groups; /* a copy of the reader's, if it has a list */
	bool for_debug_file, by_content;
	char build_id[2 * MAX_BUILD_ID + 1], debug_link[NAME_MAX + 1];
	int interim;
	int own_root;
	unsigned next;	/* candidate */
	uint64_t found; /* a hash of the candidates that have been opened */
	int shortage;	/* an errno, or 0 */
	bool incomplete;
	uint64_t deadline_ns;
	LIST_ENTRY(file_job) link;

	/* The candidate, which the parser has been given unless `handle` is -1. */
	struct parser parser;
	char path[PATH_MAX + NAME_MAX + 32];
	int handle;
	struct statx status;
	uint64_t since_ns;
};

static pthread_mutex_t jobs_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, file_job) jobs;
static file_reporter *report;

struct mapping_check {
	uintptr_t address;
	const struct dso *dso;
	bool matches;
};

/* A permanent errno means that this reader has no such file. Any other is worth a retry. */
static void record_errno(struct file_job *job, int code)
{
	static const int permanent[] = { 0,	 ENOENT, ENOTDIR, EACCES,	EPERM,
					 EINVAL, ELOOP,	 EXDEV,	  ENAMETOOLONG, ENODEV };

	for (size_t i = 0; i < ARRAY_LEN(permanent); i++)
		if (code == permanent[i])
			return;
	if (is_shortage(code))
		job->shortage = code;
	job->incomplete = true;
}

static int check_open(struct file_job *job, int fd, int code)
{
	if (fd < 0)
		record_errno(job, code);
	return fd;
}

/* Held O_PATH descriptors bypass directories and namespaces that may be closed to the reader. */
static bool may_use_handles(const struct dso *dso, const struct caller *reader)
{
	return reader->privileged || reader->uid == dso->chooser;
}

const struct binary *dso_kept_for(const struct dso *dso, const struct caller *reader)
{
	const struct binary *kept = dso->kept;

	return kept && may_use_handles(dso, reader) &&
			       (dso->is_public || reader->uid == dso->chooser || reader->uid == 0)
		       ? kept
		       : NULL;
}

/* Takes over `fd`, and returns it with its status read, or -1. */
static int check_stat(struct file_job *job, int fd)
{
	if (fd < 0 || file_stat(fd, true, &job->status))
		return fd;
	record_errno(job, errno);
	close(fd);
	return -1;
}

static int open_in(struct file_job *job, int directory, const char *path)
{
	struct error err = { 0 };
	const int fd = directory < 0 ? -1 : path_open(directory, path, S_IFREG, &err);

	return check_stat(job, check_open(job, fd, err.code));
}

static int open_held(struct file_job *job, int handle)
{
	if (handle < 0 || !may_use_handles(job->dso, &job->reader))
		return -1;

	const int fd = fd_reopen(handle, O_RDONLY | O_NONBLOCK);
	return check_stat(job, check_open(job, fd, errno));
}

/* The process's root directory, or -1 if it is the daemon's or not for this reader. */
static int root_of(const struct file_job *job, const struct process_root *root)
{
	return root && may_use_handles(job->dso, &job->reader) ? root->fd : -1;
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
static bool mapping_matches(struct file_job *job, int fd)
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
 * chmod and ln change only the ctime. After any other change, and for a reused inode number, the
 * file names only what was mapped since.
 */
static uint64_t unchanged_since(const struct file_job *job, bool held)
{
	const struct file_stamp *then = &job->dso->stamp, now = file_stamp(&job->status);

	return then->changed_ns && then->size == now.size && then->modified_ns == now.modified_ns &&
			       (held || then->born_ns == now.born_ns)
		       ? 0
		       : now.changed_ns;
}

/* The first candidates for a program are handles, and the rest are its path. */
enum {
	HELD_PLACES = 2
};

static int open_program(struct file_job *job, unsigned index)
{
	const struct dso *dso = job->dso;
	const struct statx *file = &job->status;
	const int places[] = { job->interim, dso->pin, root_of(job, dso->root), job->own_root };
	const bool held = index < HELD_PLACES;

	if (index >= ARRAY_LEN(places))
		return -1;

	const int fd =
		held ? open_held(job, places[index]) : open_in(job, places[index], dso->path);
	if (fd < 0 || job->by_content)
		return fd;
	if (held ||
	    (makedev(file->stx_dev_major, file->stx_dev_minor) == dso->device &&
	     file->stx_ino == dso->inode) ||
	    mapping_matches(job, fd)) {
		job->since_ns = unchanged_since(job, held);
		return fd;
	}
	close(fd);
	return -1;
}

static bool copy_vdso(const struct region *region, void *context)
{
	const size_t size = region->end - region->start;
	int *fd = context;

	if (strcmp(region->name, "[vdso]") != 0)
		return true;
	*fd = memfd_create("vdso", MFD_CLOEXEC);
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is the daemon's own mapping */
	if (*fd >= 0 && write(*fd, (const void *)(uintptr_t)region->start, size) != (ssize_t)size) {
		close(*fd);
		*fd = -1;
	}
	return false;
}

static int open_vdso(struct file_job *job, unsigned index)
{
	int fd = -1;

	if (index > 0)
		return -1;
	errno = 0;
	const int code = regions_visit(0, copy_vdso, &fd);
	return check_stat(job, check_open(job, fd, code ?: errno));
}

/* Looks where GDB does, by build id and then by .gnu_debuglink, in each of the two roots. */
static int open_debug_file(struct file_job *job, unsigned index)
{
	static const char *const directories[][2] = { { "", "" },
						      { "", "/.debug" },
						      { "/usr/lib/debug", "" } };
	const char *file = job->dso->path, *slash = strrchr(file, '/');
	const unsigned place = index / 2;

	if (place == 0 ? !*job->build_id : !*job->debug_link || !slash)
		return -1;
	if (place == 0)
		snprintf(job->path, sizeof(job->path), "/usr/lib/debug/.build-id/%.2s/%s.debug",
			 job->build_id, job->build_id + 2);
	else
		snprintf(job->path, sizeof(job->path), "%s%.*s%s/%s", directories[place - 1][0],
			 (int)(slash - file), file, directories[place - 1][1], job->debug_link);
	return open_in(job, index % 2 ? job->own_root : root_of(job, job->dso->root), job->path);
}

/*
 * Looks in the /tmp that the process had last and in that which it had first, and then in those
 * that its roots have now. Anyone can plant a file there, so it must be the process's own, root's
 * or the reader's.
 */
static int open_jit_map(struct file_job *job, unsigned index)
{
	const struct dso *dso = job->dso;
	const struct process_root *root = index % 2 ? dso->root : dso->latest_root;
	const int top = root ? root_of(job, root) : job->own_root;

	if (index >= 4 || top < 0 || (index < 2 && root && root->tmp < 0))
		return -1;
	snprintf(job->path, sizeof(job->path), "/tmp/perf-%d.map", dso->jit_pid);

	const int fd = index < 2 && root ? open_in(job, root->tmp, job->path + strlen("/tmp"))
					 : open_in(job, top, job->path);
	const uid_t owner = job->status.stx_uid;
	if (owner == dso->jit_owner || owner == dso->latest_owner || owner == 0 ||
	    owner == job->reader.uid)
		return fd;
	close_if_open(fd);
	return -1;
}

static int open_candidate(struct file_job *job)
{
	int (*const open_place)(struct file_job *, unsigned) =
		job->for_debug_file	     ? open_debug_file
		: job->dso->kind == DSO_JIT  ? open_jit_map
		: job->dso->kind == DSO_VDSO ? open_vdso
					     : open_program;
	const int fd = open_place(job, job->next++);
	const struct file_stamp stamp = file_stamp(&job->status);

	if (fd >= 0 && open_place != open_vdso)
		job->found = hash_pair(hash_pair(job->found, job->status.stx_ino),
				       hash_pair(stamp.size, stamp.changed_ns));
	return fd;
}

/* The file is closed here too, because that can wait for its file system. */
static void open_next(void *argument)
{
	enum {
		MAX_CANDIDATES = 8
	};
	struct file_job *job = argument;
	struct error err = { 0 };
	int fd = -1;

	job->own_root = root_open(0, &err);
	check_open(job, job->own_root, err.code);
	while (fd < 0 && job->next < MAX_CANDIDATES)
		fd = open_candidate(job);
	if (fd >= 0 && parser_give(&job->parser, fd, &err) < 0) {
		record_errno(job, err.code);
	} else if (fd >= 0) {
		job->handle = fd_reopen(fd, O_PATH);
		check_open(job, job->handle, errno);
	}
	close_if_open(fd);
	close_if_open(job->own_root);
}

static void drop_candidate(struct file_job *job)
{
	parser_close(&job->parser);
	close_if_open(job->handle);
	job->handle = -1;
}

static void free_job(void *argument)
{
	struct file_job *job = argument;

	pthread_mutex_lock(&jobs_lock);
	LIST_REMOVE(job, link);
	pthread_mutex_unlock(&jobs_lock);
	drop_candidate(job);
	close_if_open(job->interim);
	history_unref(job->history);
	free(job);
}

/* Whether this user's earlier job for the same file is overdue. Another would hang as well. */
static bool is_stuck(const struct file_job *job)
{
	const uint64_t now_ns = clock_now_ns();
	const struct file_job *other;
	bool stuck = false;

	GUARD(&jobs_lock);
	LIST_FOREACH(other, &jobs, link)
		stuck |= other != job && other->dso == job->dso &&
			 other->reader.uid == job->reader.uid &&
			 other->for_debug_file == job->for_debug_file &&
			 other->deadline_ns <= now_ns;
	return stuck;
}

static void name_candidates(struct file_job *job, const struct binary *debug_of)
{
	snprintf(job->path, sizeof(job->path), "%s", job->dso->path);
	for (size_t i = 0; debug_of && i < debug_of->build_id_size; i++)
		snprintf(job->build_id + 2 * i, 3, "%02x", debug_of->build_id[i]);
	if (debug_of)
		memcpy(job->debug_link, debug_of->debug_link, sizeof(job->debug_link));
}

static struct file_job *create_job(const struct dso_request *request, struct error *err)
{
	const struct binary *program = request->debug_of;
	struct file_job *job = allocate(sizeof(*job), err);

	if (!job) {
		close_if_open(request->interim);
		return NULL;
	}
	*job = (struct file_job){ history_ref(request->history),
				  request->dso,
				  *request->reader,
				  .for_debug_file = program,
				  .by_content = request->like,
				  .interim = request->interim,
				  .next = request->by_path ? HELD_PLACES : 0,
				  .deadline_ns = NEVER,
				  .parser = PARSER_CLOSED,
				  .handle = -1 };
	name_candidates(job, program);
	GUARD(&jobs_lock);
	LIST_INSERT_HEAD(&jobs, job, link);
	return job;
}

/* The keeper's stuck jobs count under ~uid, so they leave the user's MAX_STUCK_PER_USER alone. */
static uid_t answerable_user(const struct dso_request *request)
{
	return request->for_keeper ? ~request->reader->uid : request->reader->uid;
}

static struct caller with_credentials(const struct caller *reader)
{
	struct caller caller = *reader;

	if (!caller.credentials.known)
		caller.credentials =
			(struct credentials){ true, .uid = caller.uid, .gid = caller.gid,
					      .effective = UINT64_MAX };
	return caller;
}

/* After a failure the job is gone. */
static int run_job(struct file_job *job, const struct dso_request *request, struct error *err)
{
	struct caller caller = with_credentials(request->reader);

	if (caller.groups)
		caller.groups = memcpy(&job->groups, caller.groups, sizeof(job->groups));
	caller.uid = answerable_user(request);
	pthread_mutex_lock(&jobs_lock);
	job->deadline_ns = clock_now_ns() + CALLER_TIME_LIMIT_S * NS_PER_S;
	pthread_mutex_unlock(&jobs_lock);
	if (caller_run(&caller, open_next, free_job, job, err) < 0)
		return -1;
	GUARD(&jobs_lock);
	job->deadline_ns = NEVER;
	return 0;
}

void dso_files_report_to(file_reporter *reporter)
{
	report = reporter;
}

void dso_file_report(uid_t reader, const char *part, const char *path, const struct error *err)
{
	char action[PATH_MAX];

	snprintf(action, sizeof(action), "read the %.20s of %.4000s", part, path);
	if (report)
		report(reader, action, err);
}

/* A JIT map only grows. */
static bool changed_while_read(const struct file_job *job)
{
	const struct file_stamp before = file_stamp(&job->status);
	struct statx after;

	return job->dso->kind != DSO_JIT && file_stat(job->handle, false, &after) &&
	       (after.stx_size != before.size ||
		file_stamp(&after).modified_ns != before.modified_ns);
}

/* Returns 1 if the candidate is the file, 0 if it is not or cannot be read, or -1. */
static int parse_candidate(struct dso_file *file, struct file_job *job,
			   const struct dso_request *request, struct error *err)
{
	const struct binary *program = request->debug_of;
	struct binary *binary = &file->binary;

	job->parser.forker = request->forker;
	if (binary_read(
		    binary, &job->parser, job->dso->kind == DSO_JIT ? PARSE_JIT_MAP : PARSE_BINARY,
		    answerable_user(request),
		    &(struct binary_request){ request->budget, request->for_keeper }, err) < 0) {
		if (is_shortage(err->code))
			return -1;
		dso_file_report(job->reader.uid, "symbols", job->path, err);
		file->incomplete |= err->code == ETIMEDOUT || err->code == EIO;
		file->broken |= err->code == ETIMEDOUT || err->code == ENOEXEC;
		/* The other candidates are the same file again, unless it is a debug file. */
		job->next = program ? job->next : UINT_MAX;
		return 0;
	}

	const bool changed = changed_while_read(job);
	const bool matches = !program ? !request->like || binaries_match(binary, request->like)
			     : program->build_id_size
				     ? binaries_match(binary, program)
				     : !binary->build_id_size && binary->crc == program->debug_crc;
	file->incomplete |= changed;
	if (changed || !matches || (program && !binary->table.names_size)) {
		binary_free(binary);
		return 0;
	}
	file->since_ns = job->since_ns;
	file->is_public = job->status.stx_mode & S_IROTH;
	return 1;
}

static int give_up(struct dso_file *file, const struct dso_request *request, uint64_t began_ns,
		   const struct error *err)
{
	/* ETIMEDOUT before the time limit means MAX_STUCK_PER_USER, which the reader must see. */
	if (err->code != ETIMEDOUT || clock_now_ns() < began_ns + CALLER_TIME_LIMIT_S * NS_PER_S)
		return -1;
	dso_file_report(request->reader->uid, "symbols", request->dso->path, err);
	file->incomplete = true;
	return 0;
}

int dso_file_read(struct dso_file *file, const struct dso_request *request, struct error *err)
{
	struct file_job *job = create_job(request, err);
	int result = 0;

	*file = (struct dso_file){ .since_ns = NEVER, .by_content = request->like };
	if (!job)
		return -1;
	file->incomplete = is_stuck(job);
	for (bool more = !file->incomplete; more && result == 0 && job->next != UINT_MAX;) {
		const uint64_t began_ns = clock_now_ns();

		if ((result = parser_open(&job->parser, err)) < 0)
			break;
		if (run_job(job, request, err) < 0)
			return give_up(file, request, began_ns, err);
		file->incomplete |= job->incomplete;
		file->place_count = job->next;
		file->found = job->found;
		more = job->handle >= 0;
		if (job->shortage)
			result = fail_shortage(err, job->shortage);
		else if (more)
			result = parse_candidate(file, job, request, err);
		drop_candidate(job);
	}
	free_job(job);
	return result < 0 ? -1 : 0;
}

/* The argument of caller_run for dso_files_check, with copies of all that it refers to. */
struct check_job {
	struct history *history;
	struct caller reader;
	size_t count;
	struct file_check {
		const struct dso *dso;
		struct dso_file file;
		struct binary debug_of;
		bool for_debug_file, has_changed;
	} checks[];
};

static void look_again(void *argument)
{
	struct check_job *all = argument;
	const int own_root = root_open(0, &(struct error){ 0 });

	for (struct file_check *check = all->checks; check < all->checks + all->count; check++) {
		struct file_job job = { .dso = check->dso,
					.reader = all->reader,
					.for_debug_file = check->for_debug_file,
					.by_content = check->file.by_content,
					.interim = -1,
					.own_root = own_root };

		name_candidates(&job, &check->debug_of);
		while (job.next < check->file.place_count)
			close_if_open(open_candidate(&job));
		check->has_changed =
			own_root < 0 || job.incomplete || job.found != check->file.found;
	}
	close_if_open(own_root);
}

static void free_check_job(void *argument)
{
	struct check_job *job = argument;

	history_unref(job->history);
	free(job);
}

int dso_files_check(struct dso_check *checks, size_t count, struct history *history,
		    const struct caller *reader, struct error *err)
{
	struct check_job *job = allocate(sizeof(*job) + count * sizeof(*job->checks), err);
	const struct caller caller = with_credentials(reader);

	if (!job)
		return -1;
	*job = (struct check_job){ history_ref(history), *reader, count };
	for (size_t i = 0; i < count; i++) {
		job->checks[i].dso = checks[i].dso;
		job->checks[i].file = *checks[i].file;
		if ((job->checks[i].for_debug_file = checks[i].debug_of))
			job->checks[i].debug_of = *checks[i].debug_of;
	}
	if (caller_run(&caller, look_again, free_check_job, job, err) < 0)
		return -1;
	for (size_t i = 0; i < count; i++)
		checks[i].has_changed = job->checks[i].has_changed;
	free_check_job(job);
	return 0;
}
