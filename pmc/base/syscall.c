#include "pmc/base/syscall.h"

#include "pmc/base/clock.h"
#include "pmc/base/log.h"
#include "pmc/base/number.h"
#include "pmc/base/sysfs.h"
#include "pmc/base/thread.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int group,
	      unsigned long flags)
{
	const bool on_task = pid > 0 && !(flags & PERF_FLAG_PID_CGROUP);
	struct perf_event_attr sized = *attr;
	timer_t timer;

	sized.size = sizeof(sized);
	/*
	 * perf_event_open waits for the task's exec_update_lock. On older kernels a task in exec
	 * holds that lock while it closes its copy of the file being written, and so waits for the
	 * daemon. The kick ends that deadlock with EINTR.
	 */
	if (on_task && thread_kick_every(NS_PER_S, &timer) < 0)
		return -1;
	const int fd = (int)syscall(SYS_perf_event_open, &sized, pid, cpu, group,
				    flags | PERF_FLAG_FD_CLOEXEC);
	if (on_task)
		timer_delete(timer); /* cannot fail, and so keeps errno */
	log_debug("perf_event_open type=%u config=0x%llx config1=0x%llx config2=0x%llx "
		  "exclude_user=%d exclude_kernel=%d pid=%d cpu=%d group=%d: %s",
		  attr->type, attr->config, attr->config1, attr->config2, (int)attr->exclude_user,
		  (int)attr->exclude_kernel, pid, cpu, group,
		  fd < 0 ? strerrorname_np(errno) : "ok");
	return fd;
}

uint64_t max_sample_rate(void)
{
	static _Atomic uint64_t last = UINT64_MAX;
	char digits[32];
	uint64_t rate;

	if (file_read(digits, sizeof(digits), "/proc/sys/kernel/perf_event_max_sample_rate") < 0 ||
	    !number_parse(digits, 10, &rate))
		return last;
	last = rate;
	return rate;
}

bool kernel_is_before(const char *release)
{
	struct utsname kernel;

	return uname(&kernel) < 0 || strverscmp(kernel.release, release) < 0;
}
