#include "gpu/oa/driver.h"

#include <string.h>
#include <sys/ioctl.h>

enum {
	MAX_IOCTL_TRIES = 100
};

const struct oa_driver *oa_driver_find(const char *name)
{
	if (strcmp(name, oa_i915.name) == 0)
		return &oa_i915;
	return strcmp(name, oa_xe.name) == 0 ? &oa_xe : NULL;
}

int oa_ioctl(int fd, unsigned long request, void *argument)
{
	int result, tries = 0;

	do
		result = ioctl(fd, request, argument);
	while (result < 0 && (errno == EINTR || errno == EAGAIN) && ++tries < MAX_IOCTL_TRIES);
	return result;
}
