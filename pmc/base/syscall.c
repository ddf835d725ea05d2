#include "pmc/base/syscall.h"

#include "pmc/base/clock.h"
#include "pmc/base/log.h"
#include "pmc/base/number.h"
#include "pmc/base/sysfs.h"
#include "pmc/base/thread.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int call(const struct perf_event_attr *attr, pid_t pid, int cpu, int group,
		unsigned long flags)
{
	return (int)syscall(SYS_perf_event_open, attr, pid, cpu, group,
			    flags | PERF_FLAG_FD_CLOEXEC);
}

/*
 * The kernel waits for a task that is in exec. On older ones that task may be waiting for us, to
 * close its copy of the very file that is being written, so the wait is cut short with EINTR.
 */
static int call_on_task(const struct perf_event_attr *attr, pid_t pid, int cpu, int group,
			unsigned long flags)
{
	timer_t timer;

	if (thread_kick_every(NS_PER_S, &timer) < 0)
		return -1;
	const int fd = call(attr, pid, cpu, group, flags);
	const int code = errno;
	timer_delete(timer);
	errno = code;
	return fd;
}

int perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int group,
	      unsigned long flags)
{
	struct perf_event_attr sized = *attr;

	sized.size = sizeof(sized);
	const bool on_task = pid > 0 && !(flags & PERF_FLAG_PID_CGROUP);
	const int fd = (on_task ? call_on_task : call)(&sized, pid, cpu, group, flags);
	log_debug("perf_event_open type=%u config=0x%llx config1=0x%llx config2=0x%llx "
		  "exclude_user=%d exclude_kernel=%d pid=%d cpu=%d group=%d: %s",
		  attr->type, attr->config, attr->config1, attr->config2, (int)attr->exclude_user,
		  (int)attr->exclude_kernel, pid, cpu, group,
		  fd < 0 ? strerrorname_np(errno) : "ok");
	return fd;
}

uint64_t max_sample_rate(void)
{
	char digits[32];
	uint64_t rate;

	if (file_read(digits, sizeof(digits), "/proc/sys/kernel/perf_event_max_sample_rate") < 0 ||
	    !number_parse(digits, 10, &rate))
		return UINT64_MAX;
	return rate;
}
