#include "pmc/base/access.h"

#include "pmc/base/number.h"
#include "pmc/base/procfs.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/nsfs.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define CAPABILITY(number) (UINT64_C(1) << (number))
#define UNKNOWN_NAMESPACE ((ino_t)-1)

/* What /proc/TID tells without waiting for a process that is held up in exec, as ns/user would. */
struct inspection {
	struct credentials credentials; /* the ids are those for file access */
	uid_t owner;			/* of the files */
	bool has_memory;		/* which goes first in an exit */
	bool ids_agree;			/* real, effective, saved and for file access */
};

static bool read_ids(const char *status, const char *key, unsigned *last)
{
	uint64_t ids[4] = { 0 };
	const size_t count = status_numbers(status, key, 10, ids, 4);

	*last = (unsigned)ids[3];
	return count == 4 && ids[0] == ids[3] && ids[1] == ids[3] && ids[2] == ids[3];
}

/* A line of an id map is "INNER OUTER COUNT". */
static uint64_t outer_root(const char *map)
{
	uint64_t fields[3];

	for (size_t i = 0; (map = number_scan(map + strspn(map, " \n"), 10, &fields[i % 3])); i++)
		if (i % 3 == 2 && fields[0] == 0)
			return fields[1];
	return UINT64_MAX;
}

/* The daemon's own never change, and are read once. */
static struct id_map {
	const char *name;
	_Atomic(char *) own;
} uid_map = { .name = "uid_map" }, projid_map = { .name = "projid_map" };

static const char *own_map(struct id_map *map)
{
	char path[32], *none = NULL;

	if (map->own)
		return map->own;
	snprintf(path, sizeof(path), "/proc/self/%s", map->name);
	char *text = proc_read(AT_FDCWD, path, NULL);
	if (!text)
		return NULL;
	if (!atomic_compare_exchange_strong(&map->own, &none, text))
		free(text);
	return map->own;
}

/* Returns 1 if the thread's map differs from the daemon's, and then sets `root` to its id for 0. */
static int compare_map(int thread, struct id_map *map, uint64_t *root)
{
	const char *own = own_map(map);

	if (!own) /* A kernel without CONFIG_USER_NS has no maps. */
		return errno == ENOENT ? 0 : -1;
	char *text = proc_read(thread, map->name, NULL);
	const int result = text ? strcmp(text, own) != 0 : -1;
	if (result > 0 && root)
		*root = outer_root(text);
	free(text);
	return result;
}

/* Root can give a new namespace its parent's uid_map, but has no use for its projid_map. */
static int read_namespace(int thread, struct credentials *credentials)
{
	uint64_t root = 0;
	int differs = compare_map(thread, &uid_map, &root);

	if (differs == 0)
		differs = compare_map(thread, &projid_map, NULL);
	credentials->user_namespace = differs ? UNKNOWN_NAMESPACE : 0;
	credentials->is_namespace_root = credentials->uid == root;
	return differs;
}

static int read_label(int thread, uint32_t *checksum)
{
	char *label = proc_read(thread, "attr/current", NULL);

	if (!label) /* No security module has labels. */
		return errno == EINVAL || errno == ENOENT || errno == EOPNOTSUPP ? 0 : -1;
	if (strcmp(label, "unconfined\n") != 0 && !strstr(label, ":unconfined_t:"))
		*checksum = (uint32_t)crc32_z(0, (const Bytef *)label, strlen(label));
	free(label);
	return 0;
}

static int inspect(pid_t id, bool with_label, struct inspection *found, struct error *err)
{
	struct credentials *credentials = &found->credentials;
	const int thread = proc_open(id);
	char *status = thread < 0 ? NULL : proc_read(thread, "status", &found->owner);

	if (status) {
		*credentials = (struct credentials){
			.known = true,
			.process = (pid_t)status_number(status, "Tgid", 10),
			.permitted = status_number(status, "CapPrm", 16),
			.effective = status_number(status, "CapEff", 16),
		};
		found->has_memory = strstr(status, "\nVmSize:");
		found->ids_agree = read_ids(status, "Uid", &credentials->uid);
		found->ids_agree &= read_ids(status, "Gid", &credentials->gid);
	}
	int result = 0;
	if (!status || read_namespace(thread, credentials) < 0 ||
	    (with_label && read_label(thread, &credentials->label) < 0)) {
		/* The maps of a thread that has gone are EINVAL. */
		errno = errno == EINVAL ? ESRCH : errno;
		result = proc_fail(id, err);
	}
	free(status);
	if (thread >= 0)
		close(thread);
	return result;
}

static int open_namespace(pid_t thread, struct error *err)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/ns/user", thread);
	const int fd = caller_open_link(AT_FDCWD, path, O_RDONLY);
	if (fd < 0 && proc_fail(thread, err) < 0 && err->code == EACCES)
		err->code = EPERM;
	return fd;
}

static ino_t inode_of(int fd)
{
	struct stat file;

	return fstat(fd, &file) == 0 ? file.st_ino : UNKNOWN_NAMESPACE;
}

static int name_namespace(void *job, const struct caller *caller, struct error *err)
{
	const int fd = open_namespace(caller->thread, err);

	if (fd < 0)
		return -1;
	*(ino_t *)job = inode_of(fd);
	return close(fd);
}

int caller_identify(struct caller *caller, struct error *err)
{
	struct credentials *own = &caller->credentials;
	struct inspection found = { 0 };

	if (!caller->thread || !proc_is_own(AT_FDCWD, "/proc/self")) {
		caller->thread = 0;
		caller->unseen = true;
		return 0;
	}
	ino_t *namespace = &found.credentials.user_namespace;
	if (inspect(caller->thread, true, &found, err) < 0 ||
	    (*namespace &&
	     caller_call(caller, name_namespace, NULL, namespace, sizeof(*namespace), err) < 0))
		return -1;
	*own = found.credentials;
	/* Somebody else opened the file, and only what both have counts. */
	if (own->uid != caller->uid)
		*own = (struct credentials){ .known = true,
					     .is_namespace_root = *namespace != 0,
					     .label = own->label,
					     .user_namespace = *namespace };
	/* Its user may have tricked a program with file capabilities into writing. */
	if (found.owner != own->uid && own->uid != 0)
		own->permitted = own->effective = 0;
	own->uid = caller->uid;
	own->gid = caller->gid;
	const bool capable = own->effective & (CAPABILITY(CAP_PERFMON) | CAPABILITY(CAP_SYS_ADMIN));
	if (caller->privileged && (*namespace || (caller->uid == 0 && !capable))) {
		caller->privileged = false;
		caller->uid = caller->gid = NOBODY;
	}
	return 0;
}

static int check_capabilities(pid_t thread, uint64_t permitted, const struct credentials *own,
			      struct error *err)
{
	if (permitted & ~own->permitted && !(own->effective & CAPABILITY(CAP_SYS_PTRACE)))
		return fail(err, EPERM, "process %d has capabilities that you lack", thread);
	return 0;
}

struct question {
	pid_t thread;
	uint64_t permitted;
};

static int ask_kernel(void *job, const struct caller *caller, struct error *err)
{
	const struct question *question = job;

	if (caller_assume(caller, err) < 0)
		return -1;
	const int fd = open_namespace(question->thread, err);
	if (fd < 0 && err->code == EPERM)
		return fail(err, EPERM, "the kernel does not let you inspect process %d",
			    question->thread);
	return fd < 0 ? -1 : close(fd);
}

/*
 * No thread of the daemon can enter the caller's user namespace to ask from there, so this follows
 * cap_ptrace_access_check. In a namespace that they made, a user has every capability.
 */
static int climb_namespaces(void *job, const struct caller *caller, struct error *err)
{
	const struct question *question = job;
	const struct credentials *own = &caller->credentials;
	int fd = open_namespace(question->thread, err);
	bool nested = false;
	uid_t owner = NOBODY;

	if (fd < 0)
		return -1;
	for (; inode_of(fd) != own->user_namespace; nested = true) {
		const int parent =
			ioctl(fd, NS_GET_OWNER_UID, &owner) < 0 ? -1 : ioctl(fd, NS_GET_PARENT);
		const int code = errno;

		close(fd);
		if ((fd = parent) < 0)
			return is_shortage(code) ? fail_shortage(err, code)
						 : fail(err, EPERM,
							"process %d is outside your user namespace",
							question->thread);
	}
	close(fd);
	if (!nested)
		return check_capabilities(question->thread, question->permitted, own, err);
	if (owner == own->uid || own->effective & CAPABILITY(CAP_SYS_PTRACE))
		return 0;
	return fail(err, EPERM, "process %d is in somebody else's user namespace",
		    question->thread);
}

int thread_check_access(pid_t thread, const struct caller *caller, struct error *err)
{
	const struct credentials *own = &caller->credentials;
	struct inspection found = { 0 };
	const struct credentials *its = &found.credentials;

	if (inspect(thread, own->label != 0, &found, err) < 0)
		return -1;
	if (!found.ids_agree || its->uid != caller_uid(caller) || its->gid != caller_gid(caller))
		return fail(err, EPERM, "process %d is not wholly yours", thread);
	/* The kernel cannot be asked about the daemon. It is open to its user, but not to NOBODY.
	 */
	if (its->process == getpid())
		return caller->uid == its->uid ? 0
					       : fail(err, EPERM, "process %d is pmcfs", thread);
	if (!found.has_memory)
		return fail(err, ESRCH, "process %d has exited", thread);
	/* task_dump_owner gives the files of a process that is not dumpable to its namespace's
	 * root. */
	if (found.owner != its->uid)
		return fail(err, EPERM, "process %d is not dumpable", thread);
	if (own->label && its->label != own->label)
		return fail(err, EPERM, "process %d has another security label than yours", thread);

	/* So the owner tells nothing to that root, but the kernel lets it inspect itself. */
	const bool dumpable = !own->is_namespace_root || its->process == own->process ||
			      own->effective & CAPABILITY(CAP_SYS_PTRACE);
	if (!own->user_namespace && !its->user_namespace) {
		if (check_capabilities(thread, its->permitted, own, err) < 0)
			return -1;
		if (dumpable)
			return 0;
	}
	if (own->user_namespace && !dumpable)
		return fail(err, EPERM,
			    "as root of a user namespace, you need CAP_SYS_PTRACE in it to target "
			    "process %d",
			    thread);
	struct question question = { thread, its->permitted };
	return caller_call(caller, own->user_namespace ? climb_namespaces : ask_kernel, NULL,
			   &question, sizeof(question), err);
}

bool thread_belongs_to(pid_t thread, uid_t uid, gid_t gid)
{
	struct error err;

	if (thread_check_access(thread, &(struct caller){ .uid = uid, .gid = gid }, &err) == 0)
		return true;
	errno = err.code;
	return false;
}
