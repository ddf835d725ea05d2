#include "pmc/base/access.h"

#include "pmc/base/number.h"
#include "pmc/base/procfs.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/nsfs.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define CAPABILITY(number) (UINT64_C(1) << (number))
#define UNKNOWN_NAMESPACE ((ino_t)-1)

/* The parts of /proc/TID that can be read during an exec, which would block an open of ns/user. */
struct thread_status {
	struct credentials credentials; /* with the fsuid and fsgid */
	uid_t owner;			/* of the files in /proc/TID */
	bool has_memory;		/* false once an exiting thread has dropped its mm */
	bool ids_agree;			/* the real, effective, saved and fs ids are equal */
};

static bool read_ids(const char *status, const char *key, unsigned *last)
{
	uint64_t ids[4] = { 0 };
	const size_t count = status_numbers(status, key, 10, ids, 4);

	*last = (unsigned)ids[3];
	return count == 4 && ids[0] == ids[3] && ids[1] == ids[3] && ids[2] == ids[3];
}

/* The outer id that a map gives to id 0. Its lines are "INNER OUTER COUNT". */
static uint64_t outer_root(const char *map)
{
	uint64_t fields[3];

	for (size_t i = 0; (map = number_scan(map + strspn(map, " \n"), 10, &fields[i % 3])); i++)
		if (i % 3 == 2 && fields[0] == 0)
			return fields[1];
	return UINT64_MAX;
}

/* The daemon's own maps never change, and are read once. */
static struct id_map {
	const char *name, *own_path;
	_Atomic(char *) own;
} uid_map = { "uid_map", "/proc/self/uid_map", NULL },
  projid_map = { "projid_map", "/proc/self/projid_map", NULL };

static const char *own_map(struct id_map *map)
{
	char *none = NULL;

	if (map->own)
		return map->own;
	char *text = proc_read(AT_FDCWD, map->own_path, NULL);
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

/* Root can copy the parent's uid_map to a new namespace, so compare the rarely set projid_map. */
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

static int read_status(pid_t id, bool with_label, struct thread_status *found, struct error *err)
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
		/* Opening an id map of an exited thread gives EINVAL. */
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
	const int fd = caller_open_link(AT_FDCWD, PROC_PATH(thread, "ns/user"), O_RDONLY);

	if (fd < 0 && proc_fail(thread, err) < 0 && err->code == EACCES)
		err->code = EPERM;
	return fd;
}

static ino_t inode_of(int fd)
{
	struct stat file;

	return fstat(fd, &file) == 0 ? file.st_ino : UNKNOWN_NAMESPACE;
}

static int identify_namespace(void *data, const struct caller *caller, struct error *err)
{
	const int fd = open_namespace(caller->thread, err);

	if (fd < 0)
		return -1;
	*(ino_t *)data = inode_of(fd);
	return close(fd);
}

int caller_identify(struct caller *caller, struct error *err)
{
	struct credentials *own = &caller->credentials;
	struct thread_status found = { 0 };

	if (!caller->thread || !proc_is_own(AT_FDCWD, "/proc/self")) {
		caller->thread = 0;
		caller->unseen = true;
		return 0;
	}
	ino_t *namespace = &found.credentials.user_namespace;
	if (read_status(caller->thread, true, &found, err) < 0 ||
	    (*namespace &&
	     caller_call(caller, identify_namespace, NULL, namespace, sizeof(*namespace), err) < 0))
		return -1;
	*own = found.credentials;
	/* Another user opened the file, so the writer's capabilities do not count. */
	if (own->uid != caller->uid)
		*own = (struct credentials){ .known = true,
					     .is_namespace_root = *namespace != 0,
					     .label = own->label,
					     .user_namespace = *namespace };
	/* A writer that is not dumpable may have file capabilities that its user lacks. */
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

static bool maps_id(pid_t thread, const char *name, uint64_t id)
{
	char *map = proc_read(AT_FDCWD, PROC_PATH(thread, name), NULL);
	const char *at = map;
	uint64_t fields[3];
	bool found = false;

	for (size_t i = 0; at && (at = number_scan(at + strspn(at, " \n"), 10, &fields[i % 3]));
	     i++)
		found |= i % 3 == 2 && id >= fields[1] && id - fields[1] < fields[2];
	free(map);
	return found;
}

/* As capable_wrt_inode_uidgid, which wants both ids mapped in the thread's user namespace. */
int thread_overrides_mode(pid_t thread, uid_t uid, gid_t gid, bool writes, struct error *err)
{
	const uint64_t enough =
		CAPABILITY(CAP_DAC_OVERRIDE) | (writes ? 0 : CAPABILITY(CAP_DAC_READ_SEARCH));
	struct thread_status found = { 0 };

	if (read_status(thread, false, &found, err) < 0)
		return -1;
	return found.credentials.effective & enough &&
	       (!found.credentials.user_namespace ||
		(maps_id(thread, "uid_map", uid) && maps_id(thread, "gid_map", gid)));
}

static int check_capabilities(pid_t thread, uint64_t permitted, const struct credentials *own,
			      struct error *err)
{
	if (permitted & ~own->permitted && !(own->effective & CAPABILITY(CAP_SYS_PTRACE)))
		return fail(err, EPERM, "process %d has capabilities that you lack", thread);
	return 0;
}

struct access_query {
	pid_t thread;
	uint64_t permitted;
};

static int check_as_caller(void *data, const struct caller *caller, struct error *err)
{
	const struct access_query *query = data;

	if (caller_assume(caller, err) < 0)
		return -1;
	const int fd = open_namespace(query->thread, err);
	if (fd < 0 && err->code == EPERM)
		return fail(err, EPERM, "the kernel does not let you inspect process %d",
			    query->thread);
	return fd < 0 ? -1 : close(fd);
}

/*
 * No thread of the daemon can enter the caller's user namespace to ask from there, so this follows
 * cap_ptrace_access_check. A user has every capability in a namespace that the user owns.
 */
static int check_namespace_ancestry(void *data, const struct caller *caller, struct error *err)
{
	const struct access_query *query = data;
	const struct credentials *own = &caller->credentials;
	int fd = open_namespace(query->thread, err);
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
							query->thread);
	}
	close(fd);
	if (!nested)
		return check_capabilities(query->thread, query->permitted, own, err);
	if (owner == own->uid || own->effective & CAPABILITY(CAP_SYS_PTRACE))
		return 0;
	return fail(err, EPERM, "process %d is in somebody else's user namespace", query->thread);
}

int thread_check_access(pid_t thread, const struct caller *caller, struct error *err)
{
	const struct credentials *own = &caller->credentials;
	struct thread_status found = { 0 };
	const struct credentials *target = &found.credentials;

	if (read_status(thread, own->label != 0, &found, err) < 0)
		return -1;
	if (!found.ids_agree || target->uid != caller_uid(caller) ||
	    target->gid != caller_gid(caller))
		return fail(err, EPERM, "process %d is not wholly yours", thread);
	/* ptrace_may_access always admits the daemon's threads to the daemon, so decide here. */
	if (target->process == getpid())
		return caller->uid == target->uid ? 0
						  : fail(err, EPERM, "process %d is pmcfs", thread);
	if (!found.has_memory)
		return fail(err, ESRCH, "process %d has exited", thread);
	/* task_dump_owner makes the namespace's root own the files of an undumpable process. */
	if (found.owner != target->uid)
		return fail(err, EPERM, "process %d is not dumpable", thread);
	if (own->label && target->label != own->label)
		return fail(err, EPERM, "process %d has another security label than yours", thread);

	/*
	 * A namespace's root owns those files whether or not the process is dumpable. The kernel
	 * ignores dumpability only for the process itself, and with CAP_SYS_PTRACE.
	 */
	const bool dumpable = !own->is_namespace_root || target->process == own->process ||
			      own->effective & CAPABILITY(CAP_SYS_PTRACE);
	if (!own->user_namespace && !target->user_namespace) {
		if (check_capabilities(thread, target->permitted, own, err) < 0)
			return -1;
		if (dumpable)
			return 0;
	}
	if (own->user_namespace && !dumpable)
		return fail(err, EPERM,
			    "as root of a user namespace, you need CAP_SYS_PTRACE in it to target "
			    "process %d",
			    thread);
	struct access_query query = { thread, target->permitted };
	return caller_call(caller, own->user_namespace ? check_namespace_ancestry : check_as_caller,
			   NULL, &query, sizeof(query), err);
}

bool thread_belongs_to(pid_t thread, uid_t uid, gid_t gid)
{
	struct error err;

	if (thread_check_access(thread, &(struct caller){ .uid = uid, .gid = gid }, &err) == 0)
		return true;
	errno = err.code;
	return false;
}
