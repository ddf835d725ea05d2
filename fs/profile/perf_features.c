#include "fs/profile/perf_features.h"

#include "pmc/base/clock.h"
#include "pmc/base/cpuset.h"
#include "pmc/tables/cpuid.h"

#include <stdio.h>
#include <sys/param.h>
#include <sys/utsname.h>

/* From HEADER_HOSTNAME and the like, in tools/perf/util/header.h. */
enum feature {
	FEATURE_HOSTNAME = 3,
	FEATURE_OSRELEASE = 4,
	FEATURE_VERSION = 5,
	FEATURE_ARCH = 6,
	FEATURE_NRCPUS = 7,
	FEATURE_CPUDESC = 8,
	FEATURE_CPUID = 9,
	FEATURE_CMDLINE = 11,
	FEATURE_EVENT_DESC = 12,
	FEATURE_SAMPLE_TIME = 21,
	FEATURE_CLOCKID = 23,
	FEATURE_CLOCK_DATA = 29,
	FEATURE_LIMIT
};

void perf_add_counted_string(struct text *out, const char *string)
{
	text_append(out, &(uint32_t){ (uint32_t)perf_string_size(string) }, sizeof(uint32_t));
	perf_add_string(out, string);
}

/* perf data convert crashes without any one of these strings, so an unknown one is empty. */
static int describe_machine(struct text sections[FEATURE_LIMIT], const struct perf_file_info *info,
			    struct error *err)
{
	struct cpuset present, online;
	struct utsname system;
	struct cpuinfo cpu;
	char cpuid[sizeof(cpu)] = "";
	int last_cpu = info->last_cpu;

	if (cpuset_present(&present, err) < 0 || cpuset_online(&online, err) < 0 ||
	    cpuinfo_read(&cpu, err) < 0)
		return -1;
	cpuset_for_each(number, &present)
		last_cpu = MAX(last_cpu, number);
	text_append(&sections[FEATURE_NRCPUS],
		    (uint32_t[]){ (uint32_t)last_cpu + 1, cpuset_count(&online) }, 8);
	uname(&system);
	/* An unprivileged reader may be in a UTS namespace that hides the host's name. */
	perf_add_counted_string(&sections[FEATURE_HOSTNAME],
				info->privileged ? system.nodename : "");
	perf_add_counted_string(&sections[FEATURE_OSRELEASE], system.release);
	perf_add_counted_string(&sections[FEATURE_ARCH], system.machine);
	perf_add_counted_string(&sections[FEATURE_CPUDESC], cpu.name);
	if (cpu.has_model)
		snprintf(cpuid, sizeof(cpuid), "%s,%ju,%ju,%ju", cpu.vendor, (uintmax_t)cpu.family,
			 (uintmax_t)cpu.model, (uintmax_t)cpu.stepping);
	perf_add_counted_string(&sections[FEATURE_CPUID], cpuid);
	return 0;
}

static void describe_recording(struct text sections[FEATURE_LIMIT],
			       const struct perf_file_info *info)
{
	const struct {
		uint32_t version, clock;
		uint64_t wall_ns, time_ns;
	} reference = { 1, CLOCK_MONOTONIC, info->first_ns + info->wall_offset_ns, info->first_ns };
	struct timespec resolution;

	perf_add_counted_string(&sections[FEATURE_VERSION], "pmcfs " PMCFS_VERSION);
	text_append(&sections[FEATURE_CMDLINE], &(uint32_t){ 2 }, sizeof(uint32_t));
	perf_add_counted_string(&sections[FEATURE_CMDLINE], "pmcfs");
	perf_add_counted_string(&sections[FEATURE_CMDLINE], info->bank);
	text_slice(&sections[FEATURE_EVENT_DESC], &info->event_desc, 0, SIZE_MAX);
	text_append(&sections[FEATURE_SAMPLE_TIME], (uint64_t[]){ info->first_ns, info->last_ns },
		    16);
	clock_getres(CLOCK_MONOTONIC, &resolution);
	text_append(&sections[FEATURE_CLOCKID], &(uint64_t){ (uint64_t)resolution.tv_nsec },
		    sizeof(uint64_t));
	text_append(&sections[FEATURE_CLOCK_DATA], &reference, sizeof(reference));
}

int perf_features_write(struct text *out, struct perf_file_header *header,
			const struct perf_file_info *info, struct error *err)
{
	struct text sections[FEATURE_LIMIT] = { 0 };
	struct perf_section section = { .offset = header->data.offset + header->data.size };
	const int result = describe_machine(sections, info, err);

	describe_recording(sections, info);
	for (size_t i = 0; i < FEATURE_LIMIT; i++)
		if (sections[i].length) {
			header->features[0] |= UINT64_C(1) << i;
			section.offset += sizeof(section);
		}
	for (size_t i = 0; i < FEATURE_LIMIT; i++, section.offset += section.size)
		if ((section.size = sections[i].length))
			text_append(out, &section, sizeof(section));
	for (size_t i = 0; i < FEATURE_LIMIT; i++) {
		text_slice(out, &sections[i], 0, SIZE_MAX);
		text_free(&sections[i]);
	}
	return result == 0 && out->failed ? fail_memory(err) : result;
}
