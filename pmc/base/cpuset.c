#include "pmc/base/cpuset.h"

#include "pmc/base/array.h"
#include "pmc/base/number.h"
#include "pmc/base/sysfs.h"

void cpuset_add(struct cpuset *set, int cpu)
{
	set->words[cpu / 64] |= UINT64_C(1) << (cpu % 64);
}

bool cpuset_has(const struct cpuset *set, int cpu)
{
	return cpu >= 0 && cpu < MAX_CPUS && (set->words[cpu / 64] >> (cpu % 64) & 1);
}

int cpuset_next(const struct cpuset *set, int cpu)
{
	for (; cpu < MAX_CPUS; cpu = (cpu / 64 + 1) * 64) {
		const uint64_t rest = set->words[cpu / 64] >> (cpu % 64);

		if (rest)
			return cpu + __builtin_ctzll(rest);
	}
	return -1;
}

unsigned cpuset_count(const struct cpuset *set)
{
	unsigned count = 0;

	for (size_t i = 0; i < ARRAY_LEN(set->words); i++)
		count += (unsigned)__builtin_popcountll(set->words[i]);
	return count;
}

int cpuset_parse(struct cpuset *set, const char *list, struct error *err)
{
	*set = (struct cpuset){ 0 };
	for (const char *at = after_blanks(list); *at;) {
		uint64_t first = 0;

		at = after_blanks(number_scan(at, 10, &first));
		uint64_t last = first;
		if (at && *at == '-')
			at = after_blanks(number_scan(after_blanks(at + 1), 10, &last));
		if (!at || last < first)
			return fail(err, EINVAL, "\"%.60s\" is not a CPU list such as 0-3,8", list);
		if (last >= MAX_CPUS)
			return fail(err, EINVAL, "there is no CPU %ju", (uintmax_t)last);
		for (uint64_t cpu = first; cpu <= last; cpu++)
			cpuset_add(set, (int)cpu);
		at = after_blanks(at + (*at == ','));
	}
	return 0;
}

void cpuset_print(const struct cpuset *set, struct text *out)
{
	const char *separator = "";

	cpuset_for_each(cpu, set) {
		const int first = cpu;

		while (cpuset_has(set, cpu + 1))
			cpu++;
		text_printf(out, "%s%d", separator, first);
		if (cpu > first)
			text_printf(out, "-%d", cpu);
		separator = ",";
	}
}

static int read_list(struct cpuset *set, const char *name, struct error *err)
{
	char list[MAX_CPUS * 3];

	if (sysfs_read(list, sizeof(list), "/sys/devices/system/cpu/%s", name) < 0 &&
	    (errno != ENOENT ||
	     file_read(list, sizeof(list), "/sys/devices/system/cpu/%s", name) < 0))
		return fail_errno(err, "cannot read /sys/devices/system/cpu/%s", name);
	return cpuset_parse(set, list, err);
}

int cpuset_present(struct cpuset *set, struct error *err)
{
	return read_list(set, "present", err);
}

int cpuset_online(struct cpuset *set, struct error *err)
{
	return read_list(set, "online", err);
}
