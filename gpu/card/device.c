#include "gpu/card/device.h"

#include "pmc/base/sysfs.h"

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
