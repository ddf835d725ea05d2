#include "pmc/event/arm_generic.h"

#include "pmc/base/array.h"
#include "pmc/base/sysfs.h"
#include "pmc/event/alias.h"

#include <string.h>

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define LOADS(cache, result)                                                                       \
	PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_RESULT_##result << 16

/* As in arm_pmuv3.c. sysfs lists only the events that a core has, and the first of them applies. */
static const struct {
	uint32_t type, config;
	const char *alias;
} generics[] = {
	{ HARDWARE(CPU_CYCLES), "cpu_cycles" },
	{ HARDWARE(INSTRUCTIONS), "inst_retired" },
	{ HARDWARE(CACHE_REFERENCES), "l1d_cache" },
	{ HARDWARE(CACHE_MISSES), "l1d_cache_refill" },
	{ HARDWARE(BRANCH_INSTRUCTIONS), "br_retired" },
	{ HARDWARE(BRANCH_INSTRUCTIONS), "pc_write_retired" },
	{ HARDWARE(BRANCH_MISSES), "br_mis_pred" },
	{ HARDWARE(BUS_CYCLES), "bus_cycles" },
	{ HARDWARE(STALLED_CYCLES_FRONTEND), "stall_frontend" },
	{ HARDWARE(STALLED_CYCLES_BACKEND), "stall_backend" },
	{ LOADS(L1D, ACCESS), "l1d_cache" },
	{ LOADS(L1D, MISS), "l1d_cache_refill" },
	{ LOADS(L1I, ACCESS), "l1i_cache" },
	{ LOADS(L1I, MISS), "l1i_cache_refill" },
	{ LOADS(DTLB, ACCESS), "l1d_tlb" },
	{ LOADS(DTLB, MISS), "l1d_tlb_refill" },
	{ LOADS(ITLB, ACCESS), "l1i_tlb" },
	{ LOADS(ITLB, MISS), "l1i_tlb_refill" },
	{ LOADS(LL, ACCESS), "ll_cache_rd" },
	{ LOADS(LL, MISS), "ll_cache_miss_rd" },
	{ LOADS(BPU, ACCESS), "br_pred" },
	{ LOADS(BPU, MISS), "br_mis_pred" },
};

int arm_generic_encode(struct event_part *part, uint32_t type, uint64_t config, struct error *err)
{
	char release[128];
	struct alias alias;
	int found = 0;

	if (!skip_prefix(part->pmu, "armv"))
		return 0;
	if (sysfs_read(release, sizeof(release), "/proc/sys/kernel/osrelease") < 0)
		return sysfs_was_absent() ? 0 : fail_errno(err, "cannot read the kernel's release");
	if (strverscmp(release, "6.6") >= 0)
		return 0;
	for (size_t i = 0; i < ARRAY_LEN(generics) && !found; i++)
		if (generics[i].type == type && generics[i].config == config)
			found = alias_find(&alias, part->pmu, generics[i].alias, err);
	return found > 0 && alias_set_fields(&part->attr, part->pmu, &alias, NULL, err) < 0 ? -1
											    : found;
}
