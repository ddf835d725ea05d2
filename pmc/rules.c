#include "pmc/rules.h"

#include "pmc/base/number.h"
#include "pmc/base/sysfs.h"
#include "pmc/event/names.h"
#include "pmc/tasks.h"

uint64_t max_sample_rate(void)
{
	char digits[32];
	uint64_t rate;

	if (file_read(digits, sizeof(digits), "/proc/sys/kernel/perf_event_max_sample_rate") < 0 ||
	    !number_parse(digits, 10, &rate))
		return UINT64_MAX;
	return rate;
}

int rules_check_sense(const struct draft *draft, const struct slot_config *config,
		      struct error *err)
{
	const struct event *event = config->event;

	if (config->enabled && draft->target->kind == TARGET_NONE)
		return fail(err, EINVAL, "this bank has no target; give it cpus, pid or cgroup");
	if (config->filter && !(event->flags & EVENT_TRACEPOINT))
		return fail(err, EINVAL, "%s is no tracepoint, so it takes no filter; use nofilter",
			    event->name);
	if (slot_samples(config) && event->flags & (EVENT_NO_SAMPLES | EVENT_LED))
		return fail(err, EOPNOTSUPP, "the PMU behind %s cannot sample; use nosample",
			    event->name);
	return 0;
}

int rules_check_rights(const struct draft *draft, const struct slot_config *config,
		       struct error *err)
{
	const struct caller *caller = &draft->caller;
	const struct target *target = draft->target;

	if (caller->privileged || !slot_intrudes(config))
		return 0;
	if (config->event->flags & EVENT_ROOT_ONLY)
		return fail(err, EPERM, "only root may count %s", config->event->name);
	if (config->filter && filter_check(config->event, config->filter, caller, err) < 0)
		return -1;
	if (target->kind == TARGET_NONE ||
	    (target->kind == TARGET_PROCESS &&
	     task_is_open_to(&(struct task){ target->pid, target->pid }, target->pidfd, caller)))
		return 0;
	return fail(err, EPERM,
		    "samples, filters, uprobes and breakpoints work only on your own processes; "
		    "target one with pid");
}
