#include "test/faults/fault.h"

#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct faults *faults_map(void)
{
	const char *path = getenv("FAULT_FILE");
	const int fd = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;

	if (fd < 0 || ftruncate(fd, sizeof(struct faults)) < 0)
		err(2, "$FAULT_FILE");
	struct faults *faults =
		mmap(NULL, sizeof(*faults), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (faults == MAP_FAILED)
		err(2, "mmap");
	close(fd);
	return faults;
}
