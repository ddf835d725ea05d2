#pragma once

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* A descriptor at the start of a file with these contents. */
static inline int memory_file(const void *bytes, size_t size)
{
	const int fd = memfd_create("test", MFD_CLOEXEC);

	if (fd < 0 || pwrite(fd, bytes, size, 0) != (ssize_t)size)
		abort();
	return fd;
}
