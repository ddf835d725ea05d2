#include "fs/profile/process_cgroups.h"

#include "pmc/base/procfs.h"
#include "pmc/target/cgroup_namespace.h"

#include <fcntl.h>

struct known_cgroup {
	uint32_t cgroup;
	bool is_read;
};

void process_cgroups_init(struct process_cgroups *cgroups, struct tree_builder *builder,
			  const struct target *target)
{
	*cgroups = (struct process_cgroups){
		builder, calltree_string(builder, target && target->cgroup ? target->cgroup : ""),
		.known = PAIRMAP_OF(struct known_cgroup)
	};
}

void process_cgroups_free(struct process_cgroups *cgroups)
{
	pairmap_clear(&cgroups->known);
}

static bool is_within(const char *path, const char *ancestor)
{
	const char *rest = skip_prefix(path, ancestor);

	return !*ancestor || strcmp(ancestor, ".") == 0 || (rest && (!*rest || *rest == '/'));
}

/* The start time in /proc/PID/stat would be a surer test, but an exec can block that read. */
static int read_cgroup(const struct process_cgroups *cgroups, pid_t pid, const char *comm,
		       uint32_t *cgroup, struct error *err)
{
	char path[PATH_MAX], *present = proc_read(AT_FDCWD, PROC_PATH(pid, "comm"), NULL);

	*cgroup = cgroups->target;
	if (!present)
		return is_shortage(errno) ? fail_shortage(err, errno) : 0;
	const char *rest = skip_prefix(present, comm);
	/* A workqueue's worker shows its latest work after its name. */
	const bool is_same = rest && (strcmp(rest, "\n") == 0 || skip_prefix(comm, "kworker/"));
	free(present);
	if (!is_same)
		return 0;
	if (cgroup_of_caller(&(struct caller){ .thread = pid }, path, err) < 0)
		return is_shortage(err->code) ? -1 : 0;
	const char *name = *path ? path + 1 : ".";
	if (is_within(name, cgroups->builder->tree->strings[cgroups->target]))
		*cgroup = calltree_string(cgroups->builder, name);
	return 0;
}

int process_cgroups_find(struct process_cgroups *cgroups, pid_t pid, const char *comm,
			 uint32_t *cgroup, struct error *err)
{
	*cgroup = cgroups->target;
	if (pid <= 0 || !comm)
		return 0;
	struct known_cgroup *known = pairmap_add(&cgroups->known, (uint64_t)pid,
						 calltree_string(cgroups->builder, comm));
	if (!known)
		return fail_memory(err);
	if (!known->is_read && read_cgroup(cgroups, pid, comm, &known->cgroup, err) < 0)
		return -1;
	known->is_read = true;
	*cgroup = known->cgroup;
	return 0;
}
