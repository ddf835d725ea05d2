#include "pmc/sample/cgroup_names.h"

#include "pmc/base/clock.h"
#include "pmc/base/procfs.h"
#include "pmc/base/ring.h"
#include "pmc/base/syscall.h"
#include "pmc/target/cgroup.h"
#include "pmc/target/cgroup_namespace.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	SEARCH_SHARE = 20 /* searches take at most 1/20 of the time, over a second */
};

/* The kernel needs CONFIG_CGROUP_PERF, and a perf_event controller in v1 would give that
 * hierarchy's ids. */
bool cgroup_ids_work(void)
{
	static atomic_int answer; /* 1 or -1, once it is known */
	struct perf_event_attr attr = ring_dummy_attr();

	if (answer)
		return answer > 0;
	attr.sample_type = PERF_SAMPLE_CGROUP;
	const int fd = perf_open(&attr, 0, -1, -1, 0);
	if (fd < 0) {
		answer = errno == EINVAL ? -1 : 0;
		return false;
	}
	close(fd);
	char *own = proc_read(AT_FDCWD, "/proc/self/cgroup", NULL);
	if (own)
		answer = strstr(own, "perf_event:") || strstr(own, "perf_event,") ? -1 : 1;
	free(own);
	return answer > 0;
}

/* A cgroup's id is its inode number. */
static char *path_by_thread(const char *root, uint64_t id, pid_t tid)
{
	char path[PATH_MAX], full[2 * PATH_MAX];
	struct stat status;

	if (tid <= 0 ||
	    cgroup_of_caller(&(struct caller){ .thread = tid }, path, &(struct error){ 0 }) < 0)
		return NULL;
	snprintf(full, sizeof(full), "%s%s", root, path);
	return stat(full, &status) == 0 && status.st_ino == id ? strdup(*path ? path + 1 : ".")
							       : NULL;
}

static char *path_by_search(const char *root, const char *top, uint64_t id)
{
	char start[PATH_MAX], *path = NULL;

	snprintf(start, sizeof(start), "%s/%s", root, top);
	FTS *walk = fts_open((char *[]){ start, NULL },
			     FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
	for (const FTSENT *entry; walk && !path && (entry = fts_read(walk));) {
		if (entry->fts_info != FTS_D || entry->fts_ino != id)
			continue;
		const char *below = entry->fts_path + strlen(root) + 1;
		path = strdup(skip_prefix(below, "./") ?: below);
	}
	if (walk)
		fts_close(walk);
	return path;
}

/* Takes over the path. */
static uint16_t add_path(struct cgroup_names *names, char *path)
{
	const unsigned number = names->count + 1;
	char ***block = path && number <= UINT16_MAX ? &names->blocks[number / CGROUP_BLOCK] : NULL;

	if (!block || (!*block && !(*block = calloc(CGROUP_BLOCK, sizeof(char *))))) {
		free(path);
		return 0;
	}
	(*block)[number % CGROUP_BLOCK] = path;
	names->bytes += strlen(path) + 1 + sizeof(path);
	return (uint16_t)++names->count;
}

uint16_t cgroup_names_find(struct cgroup_names *names, uint64_t id, pid_t tid,
			   const struct target *target)
{
	if (!id || id == names->latest_id)
		return id ? names->latest_number : 0;
	names->numbers.value_size = sizeof(uint16_t);
	uint16_t *known = pairmap_find(&names->numbers, id, 0);
	if (known) {
		names->latest_id = id;
		return names->latest_number = *known;
	}

	const char *root = cgroup_root(&(struct error){ 0 });
	char *path = root ? path_by_thread(root, id, tid) : NULL;
	const uint64_t now_ns = clock_now_ns();
	if (root && !path && now_ns + NS_PER_S < names->search_ns)
		return 0;
	if (root && !path) {
		const uint64_t used_ns = thread_cpu_ns();

		path = path_by_search(root, target && target->cgroup ? target->cgroup : ".", id);
		names->search_ns = (names->search_ns > now_ns ? names->search_ns : now_ns) +
				   (thread_cpu_ns() - used_ns) * SEARCH_SHARE;
	}
	const uint16_t number = add_path(names, path);
	if ((known = pairmap_add(&names->numbers, id, 0)))
		*known = number;
	return number;
}

const char *cgroup_names_path(const struct cgroup_names *names, uint16_t number)
{
	return number ? names->blocks[number / CGROUP_BLOCK][number % CGROUP_BLOCK] : NULL;
}

void cgroup_names_transfer(struct state_io *io, struct cgroup_names *names)
{
	const uint64_t count = state_number(io, names->count);
	uint16_t *known;

	for (uint64_t i = 1; i <= count; i++) {
		char *path = io->loading ? NULL : (char *)cgroup_names_path(names, (uint16_t)i);

		state_string(io, &path);
		if (io->loading && !add_path(names, path))
			state_allocated(NULL);
	}
	names->numbers.value_size = sizeof(uint16_t);
	for (size_t i = 0; (known = state_pairmap(io, &names->numbers, &i));)
		STATE(io, *known);
}

void cgroup_names_free(struct cgroup_names *names)
{
	for (unsigned i = 1; i <= names->count; i++)
		free(names->blocks[i / CGROUP_BLOCK][i % CGROUP_BLOCK]);
	for (unsigned i = 0; i < CGROUP_BLOCK; i++)
		free(names->blocks[i]);
	pairmap_clear(&names->numbers);
}
