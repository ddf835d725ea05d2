#include "pmc/tables/cpuid.h"

#include "pmc/base/number.h"
#include "pmc/tables/tables.h"

#include <fcntl.h>
#include <regex.h>
#include <stdio.h>
#include <unistd.h>

#define MIDR_VERSION UINT64_C(0xf0000f) /* the variant and the revision */

enum {
	CPUINFO_BYTES = 1024 /* of the first CPU's record, which the kernel alone then makes */
};

static int read_midr(const char *pmu, char id[MAX_CPUID + 1], struct error *err)
{
	struct cpuset cpus = { 0 };
	const int found = pmu ? pmu_read_cpus(pmu, "cpus", &cpus, err) : 0;

	if (found < 0)
		return -1;
	if (!found)
		cpuset_add(&cpus, 0);
	cpuset_for_each(cpu, &cpus) { /* An offline CPU has no such file. */
		if (sysfs_read(id, MAX_CPUID + 1,
			       "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1",
			       cpu) == 0)
			return 1;
		if (is_shortage(errno))
			return fail_shortage(err, errno);
	}
	*id = '\0';
	return 0;
}

/* The value on a line such as "model\t\t: 85", which is never the first. */
static const char *cpuinfo_value(const char *text, const char *key)
{
	for (const char *line = text; (line = strchr(line, '\n')); line++) {
		const char *colon = after_blanks(skip_prefix(line + 1, key));

		if (colon && *colon == ':')
			return after_blanks(colon + 1);
	}
	return "";
}

static void copy_value(char value[CPUINFO_VALUE_SIZE], const char *text, const char *key)
{
	const char *found = cpuinfo_value(text, key);

	snprintf(value, CPUINFO_VALUE_SIZE, "%.*s", (int)strcspn(found, "\n"), found);
}

int cpuinfo_read(struct cpuinfo *cpu, struct error *err)
{
	char path[PATH_MAX], text[CPUINFO_BYTES + 1] = "";

	snprintf(path, sizeof(path), "%s/proc/cpuinfo", sysroot());
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	const int code = fd < 0 || read(fd, text, CPUINFO_BYTES) < 0 ? errno : 0;
	if (fd >= 0)
		close(fd);
	if (is_shortage(code))
		return fail_shortage(err, code);
	copy_value(cpu->vendor, text, "vendor_id");
	copy_value(cpu->name, text, "model name");
	cpu->has_model = number_scan(cpuinfo_value(text, "cpu family"), 10, &cpu->family) &&
			 number_scan(cpuinfo_value(text, "model"), 10, &cpu->model) &&
			 number_scan(cpuinfo_value(text, "stepping"), 10, &cpu->stepping);
	return 0;
}

static int read_x86_id(char id[MAX_CPUID + 1], struct error *err)
{
	struct cpuinfo cpu;

	if (cpuinfo_read(&cpu, err) < 0)
		return -1;
	if (cpu.has_model)
		snprintf(id, MAX_CPUID + 1, "%s-%ju-%jX-%jX", cpu.vendor, (uintmax_t)cpu.family,
			 (uintmax_t)cpu.model, (uintmax_t)cpu.stepping);
	return 0;
}

int cpuid_read(const char *pmu, char id[MAX_CPUID + 1], struct error *err)
{
	const char *chosen = getenv("PERF_CPUID");

	snprintf(id, MAX_CPUID + 1, "%s", chosen ? chosen : "");
	const int found = *id ? 1 : read_midr(pmu, id, err);
	return found ? (found < 0 ? -1 : 0) : read_x86_id(id, err);
}

bool cpuid_is_arm(const char *id)
{
	return strncasecmp(id, "0x", 2) == 0;
}

int pattern_matches(const char *pattern, const char *string, struct error *err)
{
	const char *repeat = pattern;
	regex_t regex;
	regmatch_t match;

	while ((repeat = strpbrk(repeat, "*+")) && !(repeat[1] && strchr("*+?", repeat[1])) &&
	       (repeat == pattern || repeat[-1] != ')'))
		repeat++;
	/* Counts, back references and nested repeats cost glibc exponential time or memory. */
	if (strlen(pattern) > MAX_TABLE_PATTERN || strpbrk(pattern, "{\\^$") || repeat)
		return fail(err, EINVAL, "the pattern \"%.60s\" is too complex", pattern);
	int code = regcomp(&regex, pattern, REG_EXTENDED);
	if (code == 0) {
		errno = 0; /* glibc's regexec reports a lack of memory as no match. */
		code = regexec(&regex, string, 1, &match, 0);
		code = code && errno == ENOMEM ? REG_ESPACE : code;
		regfree(&regex);
	}
	if (code == 0 || code == REG_NOMATCH)
		return code == 0 && match.rm_so == 0 && !string[match.rm_eo];
	return code == REG_ESPACE
		       ? fail_memory(err)
		       : fail(err, EINVAL, "\"%.60s\" is no regular expression", pattern);
}

static unsigned count_dashes(const char *id)
{
	unsigned count = 0;
	bool in_brackets = false;

	for (; *id; id++) {
		in_brackets = *id == '[' || (in_brackets && *id != ']');
		count += *id == '-' && !in_brackets;
	}
	return count;
}

int cpuid_matches(const char *pattern, const char *id, struct error *err)
{
	char compared[MAX_CPUID + 1];
	uint64_t oldest, midr;

	if (cpuid_is_arm(id))
		return number_parse(pattern, 16, &oldest) && number_parse(id, 16, &midr) &&
		       !((oldest ^ midr) & ~MIDR_VERSION) && midr >= oldest;
	snprintf(compared, sizeof(compared), "%s", id);
	if (count_dashes(pattern) < 3 && count_dashes(id) == 3) /* The row names no stepping. */
		*strrchr(compared, '-') = '\0';
	return pattern_matches(pattern, compared, err);
}
