#include "pmc/syscall.h"

#include "pmc/base/log.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int group,
	      unsigned long flags)
{
	struct perf_event_attr sized = *attr;

	sized.size = sizeof(sized);
	const int fd = (int)syscall(SYS_perf_event_open, &sized, pid, cpu, group,
				    flags | PERF_FLAG_FD_CLOEXEC);
	log_debug("perf_event_open type=%u config=0x%llx config1=0x%llx config2=0x%llx "
		  "exclude_user=%d exclude_kernel=%d pid=%d cpu=%d group=%d: %s",
		  attr->type, attr->config, attr->config1, attr->config2, (int)attr->exclude_user,
		  (int)attr->exclude_kernel, pid, cpu, group,
		  fd < 0 ? strerrorname_np(errno) : "ok");
	return fd;
}
