#include "pmc/sample/tree_filter.h"

#include "pmc/base/clock.h"
#include "pmc/base/thread.h"
#include "pmc/sample/state.h"

#include <sys/ioctl.h>

static void toggle_events(const struct sampler *sampler, bool on)
{
	const struct sample_fd *sample_fd;

	for (size_t i = 0; (sample_fd = pairmap_next(&sampler->sample_fds, &i));)
		if (sample_fd->open)
			ioctl(sample_fd->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE,
			      0);
}

void tree_filter_add_foreign(struct sampler *sampler)
{
	const size_t cpus = MAX(sampler->cpu_count, sampler->scratch ? 1 : MIN_FOREIGN_CPUS);

	sampler->filter.paid_until_ns += NS_PER_S / MAX_FOREIGN_SAMPLE_RATE / cpus;
}

bool tree_filter_limit(struct sampler *sampler)
{
	struct tree_filter *filter = &sampler->filter;
	const uint64_t now_ns = clock_now_ns();

	if (filter->until_ns != NEVER)
		return false;
	filter->paid_until_ns = MAX(filter->paid_until_ns, now_ns);
	const bool is_over = filter->paid_until_ns > now_ns + NS_PER_S;
	if (is_over || filter->is_paused) {
		toggle_events(sampler, !is_over);
		filter->unseen = UINT32_MAX;
	}
	filter->has_paused |= is_over;
	return filter->is_paused = is_over;
}

void sampler_open_tree(struct sampler *sampler)
{
	GUARD(&sampler->recorder->lock);
	if (sampler->filter.until_ns == NEVER)
		return;
	sampler->filter.from_ns = clock_now_ns();
	sampler->filter.until_ns = NEVER;
	sampler->filter.is_paused = sampler->filter.has_paused = false;
}

void sampler_close_tree(struct sampler *sampler)
{
	GUARD(&sampler->recorder->lock);
	sampler->filter.until_ns = MIN(sampler->filter.until_ns, clock_now_ns());
}

bool sampler_count_tree(struct sampler *sampler, uint64_t count)
{
	struct tree_filter *filter = &sampler->filter;
	const struct perf_event_attr *attr = &sampler->source.attr;
	const bool is_exact = samples_each_event(attr);

	GUARD(&sampler->recorder->lock);
	if (sampler->recorder->held)
		return false;
	recorder_drain(sampler->recorder);
	sampler_read_sample_fds(sampler, true);

	const uint64_t period = filter->period
					?: attr->freq ? NS_PER_S / attr->sample_freq
						      : attr->sample_period;
	const uint64_t missing = (count - MIN(count, filter->events)) / MAX(period, 1);
	const uint64_t lost =
		is_exact && filter->until_ns != NEVER ? missing : MIN(missing, filter->unseen);

	if (lost) {
		const struct destination destination =
			sampler_destination(sampler, sampler->cpus[0].cpu);

		backlog_add_loss(sampler->recorder, &destination, lost, clock_now_ns());
	}
	/* Other samples than at period 1 drift from the count, which must not add up to a loss. */
	filter->events = is_exact ? filter->events + lost : count;
	filter->unseen = is_exact && filter->until_ns == NEVER ? filter->unseen - lost : 0;
	return lost && filter->has_paused;
}
