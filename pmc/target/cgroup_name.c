/* Resolves the argument of `cgroup` to a path below the daemon's mount of cgroup v2. */

#include "pmc/target/cgroup_name.h"

#include "pmc/base/path.h"
#include "pmc/target/cgroup.h"
#include "pmc/target/cgroup_namespace.h"
#include "pmc/target/path_start.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
	MAX_UNIT_DEPTH = 5 /* user.slice/user-N.slice/user@N.service/app.slice/UNIT */
};

struct cgroup_lookup {
	char typed[MAX_CGROUP_PATH + 1];
	char root[PATH_MAX];	/* cgroup_root */
	char found[PATH_MAX];	/* the path's deepest existing cgroup, in the daemon's mount */
	char missing[PATH_MAX]; /* the components after that */
};

/* A search of a subtree of cgroups, by pattern, or by inode if `pattern` is NULL. */
struct cgroup_search {
	const char *pattern;
	bool is_unit; /* The pattern is a last component, at any depth. */
	ino_t inode;
	unsigned count;
	char first[PATH_MAX], second[PATH_MAX];
};

static int count_components(const char *path)
{
	int count = 1;

	while ((path = strchr(path + 1, '/')))
		count++;
	return count;
}

static bool is_wanted(const struct cgroup_search *search, const FTSENT *entry, const char *below)
{
	if (!search->pattern)
		return entry->fts_ino == search->inode;
	if (search->is_unit)
		return strcmp(search->pattern, entry->fts_name) == 0;
	/* systemd writes a dash in a unit's name as \x2d. */
	return fnmatch(search->pattern, below, FNM_PATHNAME | FNM_NOESCAPE) == 0;
}

static int search_below(char *top, struct cgroup_search *search, struct error *err)
{
	const int depth = !search->pattern  ? MAX_CGROUP_PATH / 2
			  : search->is_unit ? MAX_UNIT_DEPTH
					    : count_components(search->pattern);
	const unsigned enough = search->pattern ? 2 : 1;
	FTS *tree = fts_open((char *[]){ top, NULL },
			     FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
	int code = tree ? 0 : errno;

	while (!is_shortage(code) && tree && search->count < enough) {
		FTSENT *entry = fts_read(tree);

		code = entry ? entry->fts_errno : errno;
		if (!entry)
			break;
		if (entry->fts_info != FTS_D || entry->fts_level == 0)
			continue;
		if (is_wanted(search, entry, entry->fts_path + strlen(top) + 1))
			snprintf(search->count++ ? search->second : search->first, PATH_MAX, "%s",
				 entry->fts_path);
		if (entry->fts_level >= depth)
			fts_set(tree, entry, FTS_SKIP);
	}
	if (tree)
		fts_close(tree);
	return is_shortage(code) ? fail_shortage(err, code) : 0;
}

/* Whether DIRECTORY/NAME exists, with NAME cut to `length` bytes and `suffix` added. */
static bool exists(const char *directory, const char *name, size_t length, const char *suffix)
{
	char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%.*s%s", directory, (int)length, name, suffix);
	return faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) == 0;
}

/* Finds `directory` in the daemon's mount. The caller's may be elsewhere, or of a subtree. */
static int locate(struct cgroup_lookup *lookup, int directory, struct error *err)
{
	struct cgroup_search search = { 0 };
	struct stat wanted, there;

	if (fstat(directory, &wanted) < 0 || path_of(directory, lookup->found) < 0)
		return fail_errno(err, "cannot resolve %s", lookup->typed);
	if (!skip_prefix(lookup->found, lookup->root) || stat(lookup->found, &there) < 0 ||
	    there.st_dev != wanted.st_dev || there.st_ino != wanted.st_ino ||
	    !strchr("/", lookup->found[strlen(lookup->root)])) {
		search.inode = wanted.st_ino;
		if (stat(lookup->root, &there) == 0 && there.st_ino == wanted.st_ino)
			memcpy(search.first, lookup->root, PATH_MAX);
		else if (search_below(lookup->root, &search, err) < 0)
			return -1;
		memcpy(lookup->found, search.first, PATH_MAX);
	}
	return *lookup->found ? 0
			      : fail(err, ENOENT,
				     "%.200s is outside pmcfs's own mount of cgroup v2; mount the "
				     "whole hierarchy for pmcfs",
				     lookup->typed);
}

/* Copies a path's components, except empty ones and ".". */
static int copy_components(char *out, const char *path, struct error *err)
{
	char *end = out;

	for (size_t length; *(path += strspn(path, "/")); path += length) {
		length = strcspn(path, "/");
		if (length == 2 && strncmp(path, "..", 2) == 0)
			return fail(err, EINVAL,
				    "\"..\" cannot follow a cgroup that does not exist");
		if (length > NAME_MAX)
			return fail(err, E2BIG, "a cgroup's name is at most %d bytes", NAME_MAX);
		if (length == 1 && *path == '.')
			continue;
		if (end > out)
			*end++ = '/';
		end = mempcpy(end, path, length);
	}
	*end = '\0';
	return 0;
}

/* Walks to the last directory of the path that exists. */
static int walk(struct cgroup_lookup *lookup, const struct path_start *start, struct error *err)
{
	struct statfs system = { 0 };
	char prefix[PATH_MAX];
	int fd, result;

	snprintf(prefix, sizeof(prefix), "%s", start->rest);
	while ((fd = path_start_open(start, prefix, S_IFDIR, err)) < 0 && err->code == ENOENT &&
	       *prefix)
		*strrchr(prefix, '/') = '\0';
	if (fd < 0)
		return -1;
	const char *missing = start->rest + strlen(prefix);
	if (fstatfs(fd, &system) < 0)
		result = fail_errno(err, "cannot resolve %s", lookup->typed);
	else if (system.f_type == CGROUP_SUPER_MAGIC)
		result = fail(err, EINVAL,
			      "%s is in cgroup v1; name a cgroup v2 directory, under %s",
			      lookup->typed, lookup->root);
	else if (system.f_type != CGROUP2_SUPER_MAGIC)
		result = fail(err, *missing ? ENOENT : EINVAL,
			      "%s is not a cgroup; name a directory under %s, or a relative path",
			      lookup->typed, lookup->root);
	else
		result = locate(lookup, fd, err);
	close(fd);
	return result < 0 ? -1 : copy_components(lookup->missing, missing, err);
}

/*
 * Tells a path as /proc/PID/cgroup prints it from a file system path. Both start with a slash, but
 * the former's first component is a cgroup or a slice. `path` is `typed`, relative to cgroup_root.
 */
static bool is_proc_cgroup_path(const struct cgroup_lookup *lookup, const char *typed,
				const char *path)
{
	const size_t top = 1 + strcspn(typed + 1, "/"), after = strlen(typed + top);

	if (top == 1)
		return !typed[1];
	return strlen(path) <= after || exists(lookup->root, path, strlen(path) - after, "") ||
	       fnmatch("/*.slice", typed, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}

/* Returns 1 with the path below cgroup_root, or 0 if a file system path was typed. */
static int to_cgroup_path(struct cgroup_lookup *lookup, const struct caller *caller,
			  char path[PATH_MAX], struct error *err)
{
	const char *typed = lookup->typed;
	const bool literal =
		caller->restoring || exists(lookup->root, typed, strcspn(typed, "/"), "");

	if (!literal && strcasecmp(typed, "self") == 0 && caller->is_daemon)
		return fail(err, ESRCH,
			    "a configuration has no process to be self; ./self is a cgroup of "
			    "that name");
	if (!literal && strcasecmp(typed, "self") == 0)
		return cgroup_of_caller(caller, path, err) < 0 ? -1 : 1;
	if (!literal && fnmatch("[1-9]*:*:/*", typed, 0) == 0)
		return fail(err, EINVAL,
			    "that line of /proc/PID/cgroup is for cgroup v1; give the one that "
			    "starts with 0::");
	const bool pasted = !literal && skip_prefix(typed, "0::/");
	typed += pasted ? strlen("0::") : 0;
	if (!pasted && (skip_prefix(typed, lookup->root) || skip_prefix(typed, "/sys/fs/cgroup")))
		return 0;
	snprintf(path, PATH_MAX, "%s", typed);
	const bool certain = pasted || *typed != '/' || !typed[1];
	if (cgroup_from_namespace(caller, path, err) == 0)
		return certain || is_proc_cgroup_path(lookup, typed, path);
	return certain || err->code != EINVAL ? -1 : 0;
}

static int expand_pattern(struct cgroup_lookup *lookup, struct error *err)
{
	struct cgroup_search search = { .pattern = lookup->missing };
	const size_t top = strlen(lookup->found) + 1;

	if (search_below(lookup->found, &search, err) < 0)
		return -1;
	if (search.count == 0)
		return fail(err, ENOENT,
			    "no cgroup matches %.200s; a pattern must match one that exists now",
			    lookup->typed);
	if (search.count > 1)
		return fail(err, EINVAL,
			    "%.80s matches both %.100s and %.100s, and a bank has one cgroup; name "
			    "their parent, or give a bank to each",
			    lookup->typed, search.first + top, search.second + top);
	memcpy(lookup->found, search.first, PATH_MAX);
	*lookup->missing = '\0';
	return 0;
}

/* A bank waits for a missing cgroup to appear, so expand patterns and refuse likely typos. */
static int check_missing(struct cgroup_lookup *lookup, struct error *err)
{
	const char *missing = lookup->missing, *found = lookup->found;
	const size_t length = strlen(missing), word = strcspn(missing, " \t,");
	struct cgroup_search search = { .pattern = missing, .is_unit = true };

	if (word && word < length && exists(found, missing, word, ""))
		return fail(err, EINVAL,
			    "cgroup takes one path, and %.*s is one already; put a ; between "
			    "commands, and give a bank to each cgroup",
			    (int)word, missing);
	if (strpbrk(missing, "*?[{"))
		return expand_pattern(lookup, err);
	if (exists(found, missing, length, ".service"))
		return fail(err, ENOENT, "there is no cgroup %.100s; did you mean %.100s.service?",
			    missing, missing);
	if (strchr(lookup->typed + 1, '/'))
		return 0;
	char slice[PATH_MAX + 16];
	snprintf(slice, sizeof(slice), "%s/system.slice", found);
	const bool is_service = fnmatch("*.service", missing, 0) == 0;
	if (fnmatch("*.@(service|scope|slice)", missing, FNM_EXTMATCH) == 0 &&
	    search_below(lookup->found, &search, err) < 0)
		return -1;
	if (search.count)
		return fail(err, ENOENT, "a unit's cgroup is below its slice; did you mean %.200s?",
			    search.first + strlen(found) + 1);
	if (exists(slice, missing, is_service ? 0 : length, is_service ? "" : ".service"))
		return fail(
			err, ENOENT,
			"a unit's cgroup is below its slice; did you mean system.slice/%.200s%s?",
			missing, is_service ? "" : ".service");
	return 0;
}

static int find_cgroup(void *data, const struct caller *caller, struct error *err)
{
	struct cgroup_lookup *lookup = data;
	struct path_start start;
	struct caller opener = *caller;
	char below[PATH_MAX], path[PATH_MAX];
	const int is_below = to_cgroup_path(lookup, caller, below, err);

	if (is_below < 0)
		return -1;
	if (snprintf(path, PATH_MAX, "%s%s", is_below ? lookup->root : "",
		     is_below ? below : lookup->typed) >= PATH_MAX)
		return fail(err, E2BIG, "a cgroup's path is at most %d bytes", MAX_CGROUP_PATH);
	/* The caller's mount namespace may lack cgroup_root, so start at the daemon's root. */
	opener.restoring |= is_below;
	if (path_start_enter(&start, path, &opener, err) < 0)
		return -1;
	const int result = walk(lookup, &start, err);
	close(start.fd);
	if (result < 0 ||
	    (*lookup->missing && !caller->restoring && check_missing(lookup, err) < 0))
		return -1;
	errno = caller->absent ? 0 : cgroup_check_owner(AT_FDCWD, lookup->found, caller);
	if (errno == EPERM)
		return fail(err, EPERM,
			    "%s/cgroup.procs is not yours; ask root to set this bank's target",
			    lookup->found);
	return errno ? fail_errno(err, "cannot read %s/cgroup.procs", lookup->found) : 0;
}

static int add_name(const struct cgroup_lookup *lookup, struct text *out, struct error *err)
{
	const char *found = lookup->found + strlen(lookup->root);

	text_printf(out, "%s%s%s", found + (*found == '/'), *found && *lookup->missing ? "/" : "",
		    lookup->missing);
	if (out->length > MAX_CGROUP_PATH)
		return fail(err, E2BIG, "a cgroup's path is at most %d bytes", MAX_CGROUP_PATH);
	/* A symbolic link can lead to a name with control characters, which cannot be saved. */
	for (size_t at = 0, step; at < out->length; at += step)
		if (!(step = strchr("\t\n", out->data[at]) ? 1 : printable_length(out->data + at)))
			return fail(err, EINVAL, "%s has a name that is not text; rename it",
				    lookup->found);
	text_add(out, out->length ? "" : ".");
	return out->failed ? fail_memory(err) : 0;
}

char *cgroup_resolve(const char *path, const struct caller *caller, struct error *err)
{
	struct cgroup_lookup lookup = { 0 };
	struct text name = { 0 };
	const char *root;

	if (strlen(path) > MAX_CGROUP_PATH) {
		error_set(err, E2BIG, "a cgroup's path is at most %d bytes", MAX_CGROUP_PATH);
		return NULL;
	}
	if ((!caller->restoring && caller_check_seen(caller, "a cgroup's path", err) < 0) ||
	    !(root = cgroup_root(err)))
		return NULL;
	snprintf(lookup.typed, sizeof(lookup.typed), "%s", path);
	snprintf(lookup.root, sizeof(lookup.root), "%s", root);
	if (caller_call(caller, find_cgroup, NULL, &lookup, sizeof(lookup), err) < 0 ||
	    add_name(&lookup, &name, err) < 0)
		text_free(&name);
	return name.data;
}
