/*
 * Linked into a copy of the daemon in place of the kernel's side of an Intel GPU's PMU. An event
 * is the file SYSROOT/pmu/CONFIG, in hex, with its count and the time in nanoseconds. As in the
 * kernel, both read from 0 at the open. With a third number, every read adds that to the count.
 * What the kernel would keep is in a memfd with that file's name, so that it outlives a daemon.
 * Also, reading any file that holds just "EPERM" fails with that.
 */

#include "pmc/base/number.h"
#include "pmc/base/syscall.h"
#include "pmc/base/sysfs.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	PMU_TYPE = 9000,
	PMU_CPU = 1
};

struct fake_event {
	unsigned long long type, config;
	uint64_t start[3], added;
};

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's names */
__typeof__(perf_open) __real_perf_open, __wrap_perf_open;
__typeof__(read) __real_read, __wrap_read;

static int read_numbers(unsigned long long config, uint64_t numbers[3])
{
	char text[128];
	const char *at = text;

	memset(numbers, 0, 3 * sizeof(*numbers));
	if (sysfs_read(text, sizeof(text), "/pmu/%llx", config) < 0)
		return -1;
	for (size_t i = 0; i < 3 && at; i++)
		at = number_scan(at + strspn(at, " "), 10, &numbers[i]);
	return 0;
}

int __wrap_perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int group,
		     unsigned long flags)
{
	char path[PATH_MAX];

	if (attr->type != PMU_TYPE)
		return __real_perf_open(attr, pid, cpu, group, flags);
	snprintf(path, sizeof(path), "%s/pmu/forbidden", sysroot());
	errno = access(path, F_OK) == 0 ? EACCES : EINVAL;
	if (errno == EACCES || pid != -1 || cpu != PMU_CPU || attr->sample_period ||
	    attr->disabled || attr->exclude_kernel || attr->exclude_hv ||
	    attr->read_format != PERF_FORMAT_TOTAL_TIME_ENABLED)
		return -1;

	snprintf(path, sizeof(path), "%s/pmu/%llx", sysroot(), attr->config);
	struct fake_event event = { PMU_TYPE, .config = attr->config };
	const int fd =
		read_numbers(event.config, event.start) < 0 ? -1 : memfd_create(path, MFD_CLOEXEC);
	if (fd >= 0 && pwrite(fd, &event, sizeof(event), 0) < 0)
		abort();
	return fd;
}

static ssize_t read_file(int fd, void *buffer, size_t size)
{
	static const char refusal[] = "EPERM\n";
	const ssize_t length = __real_read(fd, buffer, size);

	if (length != sizeof(refusal) - 1 || memcmp(buffer, refusal, sizeof(refusal) - 1) != 0)
		return length;
	errno = EPERM;
	return -1;
}

ssize_t __wrap_read(int fd, void *buffer, size_t size)
{
	struct fake_event event;
	uint64_t now[3];

	if (size != 2 * sizeof(*now) || pread(fd, &event, sizeof(event), 0) != sizeof(event) ||
	    event.type != PMU_TYPE)
		return read_file(fd, buffer, size);
	if (read_numbers(event.config, now) < 0)
		return -1;
	event.added += now[2];
	if (pwrite(fd, &event, sizeof(event), 0) < 0)
		abort();
	now[0] += event.added - event.start[0];
	now[1] -= event.start[1];
	memcpy(buffer, now, 2 * sizeof(*now));
	return 2 * sizeof(*now);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */
