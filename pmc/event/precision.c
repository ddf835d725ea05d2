#include "pmc/event/precision.h"

#include "pmc/event/placement.h"
#include "pmc/event/pmu.h"
#include "pmc/event/trial.h"

#include <sys/param.h>

#define NO_LEVELS "IBS cannot leave out a level"
#define NO_SUPPORT "the PMU does not support it for this event"

enum {
	IBS_PRECISION = 2,
	IBS_PERIOD_STEP = 16,
	IBS_CONFIG_PERIOD = 0x7f0ffff, /* IBS_OP_MAX_CNT and its extension */
	IBS_COUNTING_PERIOD = 1 << 30,
};

/* If so, the kernel passes the core PMU's precise events on to it. */
static bool has_ibs(void)
{
	return sysfs_has(PMU_DIRECTORY, "ibs_op");
}

bool precision_excludes_guests(void)
{
	return !has_ibs();
}

static bool is_ibs_pmu(const struct event_part *part)
{
	return skip_prefix(part->pmu, "ibs_") != NULL;
}

/* caps/max_precise is only a bound: some events take less, and AMD's is 0 in spite of IBS. */
static int find_highest(struct event_part *part, uint64_t bound, struct error *err)
{
	const int online = *sysroot() ? 0 : event_part_is_online(part, err);
	int refused = 0;

	part->attr.precise_ip = MIN(bound, MAX_PRECISION) & MAX_PRECISION;
	while (online > 0 && part->attr.precise_ip &&
	       (refused = trial_refuses_samples(&part->attr, err)) > 0)
		part->attr.precise_ip--;
	return online < 0 || refused < 0 ? -1 : 0;
}

static int settle_core(struct event *event, struct event_part *part, struct error *err)
{
	const bool ibs = has_ibs();
	uint64_t bound = 0;

	if (ibs)
		bound = IBS_PRECISION;
	else if (pmu_read_number(part->pmu, "caps/max_precise", &bound, err) < 0)
		return -1;
	if (event->flags & EVENT_BEST_PRECISION && find_highest(part, bound, err) < 0)
		return -1;
	/* Arm's drivers accept precise_ip, and ignore it. */
	if (!bound || !part->attr.precise_ip)
		event->flags |= EVENT_IMPRECISE;
	part->uses_ibs = ibs && part->attr.precise_ip;
	return 0;
}

int precision_settle(struct event *event, struct error *err)
{
	for (size_t i = 0; i < event->part_count && event->flags & EVENT_HARDWARE; i++) {
		struct event_part *part = &event->parts[i];

		part->uses_ibs = is_ibs_pmu(part);
		/* IBS counts only by sampling. Without a ring, the kernel drops the samples. */
		if (part->uses_ibs && !(part->attr.config & IBS_CONFIG_PERIOD))
			part->attr.sample_period = IBS_COUNTING_PERIOD;
		if (part->uses_ibs ||
		    !(part->attr.precise_ip || event->flags & EVENT_BEST_PRECISION))
			continue;
		if (settle_core(event, part, err) < 0)
			return -1;
	}
	return 0;
}

static bool yields_to_levels(const struct event *event, const struct event_part *part)
{
	return part->uses_ibs && !is_ibs_pmu(part) && event->flags & EVENT_BEST_PRECISION;
}

void precision_adapt(const struct event *event, const struct event_part *part,
		     struct perf_event_attr *attr)
{
	if (!(event->flags & EVENT_HARDWARE) ||
	    (yields_to_levels(event, part) && (attr->exclude_user || attr->exclude_kernel)))
		attr->precise_ip = 0;
	else if (part->uses_ibs && !attr->freq)
		attr->sample_period =
			MAX(attr->sample_period / IBS_PERIOD_STEP, 1) * IBS_PERIOD_STEP;
}

const char *precision_warning(const struct event *event, unsigned excluded_levels)
{
	if (event->flags & EVENT_IMPRECISE)
		return "samples are not precise, because " NO_SUPPORT;
	if (excluded_levels && event->part_count && yields_to_levels(event, &event->parts[0]))
		return "samples are not precise, because " NO_LEVELS;
	return NULL;
}

int precision_check_refusal(const struct event *event, const struct perf_event_attr *attr,
			    struct error *err)
{
	const struct event_part *part = &event->parts[0];
	struct perf_event_attr plain = *attr;

	plain.precise_ip = 0;
	if (!attr->precise_ip || trial_refuses_samples(&plain, err) != 0)
		return 0;
	const bool for_levels = part->uses_ibs && (attr->exclude_user || attr->exclude_kernel);
	return fail(err, EOPNOTSUPP,
		    "this machine cannot sample %.100s that precisely, because %s; :P gives the "
		    "best that it can",
		    event->name, for_levels ? NO_LEVELS : NO_SUPPORT);
}
