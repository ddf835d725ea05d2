#include "gpu/probe.h"

#include "pmc/base/sysfs.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

bool sysfs_has(const char *directory, const char *name)
{
	char path[PATH_MAX];

	return snprintf(path, sizeof(path), "%s%s/%s", sysroot(), directory, name) < PATH_MAX &&
	       access(path, F_OK) == 0;
}

int sysfs_visit(const char *directory, entry_visitor *visit, void *context, struct error *err)
{
	struct dirent **entries;
	const int count = sysfs_list(&entries, "%s", directory);
	int result = 0;

	if (count < 0 && is_shortage(errno))
		return fail_errno(err, "cannot list %s", directory);
	for (int i = 0; i < count && result == 0; i++)
		result = visit(context, entries[i]->d_name, err);
	sysfs_list_free(entries, count);
	return result;
}

int device_identity(const char *device, struct identity *identity)
{
	char text[4096];

	if (sysfs_read(text, sizeof(text), "%s/uevent", device) < 0)
		return -1;
	errno = ENODEV;
	return uevent_parse(text, identity) ? 0 : -1;
}

int device_render_node(const char *device)
{
	struct dirent **nodes;
	const int count = sysfs_list(&nodes, "%s/drm", device);
	int number = -1;

	if (count < 0)
		return -1;
	for (int i = 0; i < count && number < 0; i++)
		number = number_in_name(nodes[i]->d_name, "renderD");
	sysfs_list_free(nodes, count);
	errno = ENODEV;
	return number;
}
