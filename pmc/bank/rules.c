#include "pmc/bank/rules.h"

#include "pmc/event/filter.h"
#include "pmc/target/process.h"

int rules_check_options(const struct draft *draft, const struct slot_config *config,
			struct error *err)
{
	const struct event *event = config->event;

	if (config->enabled && draft->target->kind == TARGET_NONE)
		return fail(err, EINVAL, "this bank has no target; give it cpus, pid or cgroup");
	if (config->on_exec && draft->target->kind != TARGET_PROCESS)
		return fail(err, EINVAL,
			    "enable onexec needs a process; give the bank one with pid");
	if (config->filter && event->flags & EVENT_WAIT)
		return fail(err, EINVAL,
			    "%s takes no filter; use nofilter, and choose a target, or split it "
			    "with by, as in by comm,log2(.ns)",
			    event->name);
	if (config->filter && !(event->flags & EVENT_TRACEPOINT))
		return fail(err, EINVAL, "%s is no tracepoint, so it takes no filter; use nofilter",
			    event->name);
	if (slot_samples(config) && event->flags & (EVENT_NO_SAMPLES | EVENT_NEEDS_LEADER))
		return fail(err, EOPNOTSUPP, "the PMU behind %s cannot sample; use nosample",
			    event->name);
	return 0;
}

static int check_requester(const struct slot_config *config, const struct target *target,
			   struct error *err)
{
	const struct caller *caller = &config->requester;

	/* The sampler then keeps only the samples of the user's own tasks. */
	if (target->kind == TARGET_CGROUP && !target->chooser.privileged &&
	    target->chooser.uid == caller->uid && caller->uid != NOBODY && !config->filter &&
	    !(config->event->flags & EVENT_PROBE))
		return 0;
	if (target->kind == TARGET_PROCESS)
		return task_check_access(&(struct task){ target->pid, target->pid }, target->pidfd,
					 caller, err);
	return target->kind == TARGET_NONE ? 0 : fail(err, EPERM, "not a process");
}

int rules_check_rights(const struct draft *draft, struct slot_config *config, struct error *err)
{
	const struct caller *caller = &draft->caller;

	if (!slot_is_restricted(config))
		config->requester = (struct caller){ 0 };
	else if (!caller->privileged)
		config->requester = *caller;
	if (config->requester.uid == 0)
		return 0;
	if (config->event->flags & EVENT_ROOT_ONLY)
		return fail(err, EPERM, "only root may count %s", config->event->name);
	if (config->filter &&
	    filter_check(config->event, config->filter, &config->requester, err) < 0)
		return -1;
	if (target_check_alive(draft->target, err) < 0)
		return -1;
	if (check_requester(config, draft->target, err) == 0)
		return 0;
	if (err->code != EPERM)
		return -1;
	/* Root's new target must not extend a user's sampling to other users' tasks. */
	if (caller->privileged)
		return fail(err, EPERM,
			    "user %u set up samples, a filter or a probe here, which work only on "
			    "that user's processes; clear the slot first",
			    config->requester.uid);
	return fail(err, EPERM,
		    "samples, filters, uprobes and breakpoints work only on your own processes; "
		    "target one with pid, or for samples alone a cgroup of yours");
}
