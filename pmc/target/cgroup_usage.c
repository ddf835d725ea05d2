#include "pmc/target/cgroup_usage.h"

#include "pmc/base/clock.h"
#include "pmc/base/number.h"
#include "pmc/base/sysfs.h"
#include "pmc/target/cgroup.h"

#include <unistd.h>

/* The key is the file's first. */
static bool read_first_value(int cgroup, const char *file, const char *key, uint64_t *value)
{
	char text[1024];

	return file_read(text, sizeof(text), "/proc/self/fd/%d/%s", cgroup, file) == 0 &&
	       number_scan_after(text, key, value);
}

/* A running task's time is added only at a tick or a switch, so having a task counts as use. */
bool cgroup_is_unused(const struct target *target, uint64_t id, uint64_t *used_ns)
{
	uint64_t found_id, populated = 1, used_us = 0;
	struct error ignored;
	const int cgroup = cgroup_open(target, &found_id, &ignored);

	if (cgroup < 0)
		return false;
	const bool known = found_id == id &&
			   read_first_value(cgroup, "cgroup.events", "populated ", &populated) &&
			   read_first_value(cgroup, "cpu.stat", "usage_usec ", &used_us);
	close(cgroup);
	*used_ns = used_us * NS_PER_US;
	return known && !populated && used_us == 0;
}
