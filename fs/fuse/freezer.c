#include "fs/fuse/freezer.h"

#include "pmc/base/sysfs.h"

#include <errno.h>
#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool find_hierarchy(bool v2, char root[PATH_MAX])
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char line[2 * PATH_MAX];
	struct mntent mount;
	bool found = false;

	if (!mounts)
		return false;
	while (!found && getmntent_r(mounts, &mount, line, sizeof(line)))
		found = v2 ? strcmp(mount.mnt_type, "cgroup2") == 0
			   : strcmp(mount.mnt_type, "cgroup") == 0 && hasmntopt(&mount, "freezer");
	if (found)
		snprintf(root, PATH_MAX, "%s", mount.mnt_dir);
	endmntent(mounts);
	return found;
}

/* Freezing a cgroup freezes those below it. The root cannot be frozen. */
static bool is_thawed(bool v2, char *cgroup)
{
	char root[PATH_MAX], state[8];

	if (strcmp(cgroup, "/") == 0)
		return true;
	if (!find_hierarchy(v2, root))
		return false;
	for (char *slash; (slash = strrchr(cgroup, '/')); *slash = '\0')
		if (file_read(state, sizeof(state), "%s%s/%s", root, cgroup,
			      v2 ? "cgroup.freeze" : "freezer.self_freezing") < 0 ||
		    state[0] != '0')
			return false;
	return true;
}

/* Each line is ID:CONTROLLERS:PATH, and v2's has no controllers. */
bool freezer_may_be_waiting(pid_t thread)
{
	char path[sizeof("/proc/-2147483648/cgroup")];
	char *line = NULL;
	size_t size = 0;
	bool thawed = true;

	snprintf(path, sizeof(path), "/proc/%d/cgroup", thread);
	FILE *file = fopen(path, "re");
	if (!file)
		return errno != ENOENT;
	while (thawed && getline(&line, &size, file) > 0) {
		char *rest = line;

		strsep(&rest, ":");
		const char *controllers = strsep(&rest, ":");
		char *cgroup = strsep(&rest, "\n");
		if (cgroup && (!*controllers || strstr(controllers, "freezer")))
			thawed = is_thawed(!*controllers, cgroup);
	}
	free(line);
	fclose(file);
	return !thawed;
}
