#include "pmc/sample/decode.h"

#include "pmc/sample/cgroup_names.h"

#include <sys/param.h>

/* perf_swevent_hrtimer waits at least this long, but reports the period that was asked for. */
#define MIN_CLOCK_PERIOD_NS UINT64_C(10000)

static bool is_clock(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_CPU_CLOCK ||
						    attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

bool samples_each_event(const struct perf_event_attr *attr)
{
	return !attr->freq && attr->sample_period == 1 && !is_clock(attr) &&
	       (attr->type == PERF_TYPE_TRACEPOINT || attr->type == PERF_TYPE_SOFTWARE);
}

bool samples_waits(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_BPF_OUTPUT &&
	       attr->config1 != WAIT_NONE;
}

const void *decode_raw(const struct perf_event_header *record, const struct perf_event_attr *attr)
{
	const uint64_t *after_time = (const uint64_t *)(const void *)(record + 1) + 3;
	const uint64_t words = attr->sample_type & PERF_SAMPLE_CALLCHAIN ? 1 + *after_time : 0;

	return (const uint32_t *)(after_time + words) + 1;
}

static void add_frame(struct sample *sample, uint64_t address, bool in_kernel)
{
	if (sample->depth == MAX_DEPTH)
		return;
	/* Kernel frames must precede user frames, so that kernel_depth can hide them all. */
	if (in_kernel && sample->kernel_depth < sample->depth)
		return;
	sample->frames[sample->depth++] = address;
	if (in_kernel)
		sample->kernel_depth++;
}

/*
 * PERF_SAMPLE_CALLCHAIN starts where the interrupt came, which usually repeats PERF_SAMPLE_IP. A
 * precise sample's address is from the hardware's earlier record, and replaces that entry.
 */
static void add_chain(struct sample *sample, const uint64_t *chain, uint64_t length, bool precise)
{
	uint64_t context = PERF_CONTEXT_KERNEL;
	bool first = true;

	for (uint64_t i = 0; i < length; i++) {
		if (chain[i] >= (uint64_t)PERF_CONTEXT_MAX) {
			context = chain[i];
			continue;
		}
		const bool in_kernel = context != (uint64_t)PERF_CONTEXT_USER;
		const bool may_be_leaf = first && in_kernel == (sample->kernel_depth > 0);

		if (!may_be_leaf || !(precise || chain[i] == sample->frames[0]))
			add_frame(sample, chain[i], in_kernel);
		first &= !may_be_leaf;
	}
}

uint64_t decode_sample_type(bool at_frequency, enum stack_mode stack)
{
	/* With a fixed period, PERF_SAMPLE_PERIOD would make a tracepoint sample every event. */
	return PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
	       (at_frequency ? PERF_SAMPLE_PERIOD : 0) |
	       (cgroup_ids_work() ? PERF_SAMPLE_CGROUP : 0) | (stack ? PERF_SAMPLE_CALLCHAIN : 0) |
	       (stack == STACK_DWARF ? PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER : 0);
}

/* PERF_SAMPLE_REGS_USER and PERF_SAMPLE_STACK_USER. A 32-bit process gets an empty stack. */
static bool decode_user_stack(struct user_stack *stack, const uint64_t *words, uint64_t mask)
{
	const uint64_t abi = *words++;

	if (abi == PERF_SAMPLE_REGS_ABI_NONE) /* a kernel thread */
		return false;
	unwind_set_registers(stack, words);
	words += __builtin_popcountll(mask);

	const uint64_t room = *words++;
	stack->bytes = (const uint8_t *)words;
	stack->size = room && abi == PERF_SAMPLE_REGS_ABI_64 ? words[room / 8] : 0;
	return true;
}

bool decode_sample(union sample_buffer *buffer, struct user_stack *stack,
		   const struct perf_event_header *record, const struct perf_event_attr *attr)
{
	const struct {
		uint64_t address;
		pid_t pid, tid;
		uint64_t time_ns;
		uint64_t rest[];
	} *body = (const void *)(record + 1);
	const uint64_t *rest = body->rest;
	const uint64_t asked = attr->freq ? *rest++ : attr->sample_period;
	const uint64_t period = MAX(asked, is_clock(attr) ? MIN_CLOCK_PERIOD_NS : 1);
	const unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct sample *sample = &buffer->sample;

	*sample = (struct sample){ body->time_ns, SHORT_ID(body->pid), SHORT_ID(body->tid),
				   .period = MIN(period, MAX_PERIOD) & MAX_PERIOD,
				   .in_guest = mode == PERF_RECORD_MISC_GUEST_KERNEL ||
					       mode == PERF_RECORD_MISC_GUEST_USER };
	/* Skid can put a kernel address in a PERF_RECORD_MISC_USER sample. */
	add_frame(sample, body->address, mode != PERF_RECORD_MISC_USER || body->address >> 63);
	if (!(attr->sample_type & PERF_SAMPLE_CALLCHAIN) || sample->in_guest)
		return false;

	const bool unwinds = attr->sample_type & PERF_SAMPLE_STACK_USER;
	const uint64_t *chain = rest + 1, length = rest[0];
	uint64_t taken = unwinds ? 0 : length;
	while (taken < length && chain[taken] != (uint64_t)PERF_CONTEXT_USER)
		taken++;
	add_chain(sample, chain, taken,
		  attr->precise_ip || record->misc & PERF_RECORD_MISC_EXACT_IP);
	rest = chain + length;
	if (attr->sample_type & PERF_SAMPLE_RAW)
		rest += (sizeof(uint32_t) + *(const uint32_t *)rest) / sizeof(*rest);
	if (!unwinds || !decode_user_stack(stack, rest, attr->sample_regs_user))
		return false;
	taken += taken < length;
	unwind_set_chain(stack, chain + taken, stack->size ? length - taken : 0);
	return true;
}

/* No field that comes after PERF_SAMPLE_CGROUP is requested. */
uint64_t decode_cgroup(const struct perf_event_header *record, const struct perf_event_attr *attr)
{
	return attr->sample_type & PERF_SAMPLE_CGROUP
		       ? ((const uint64_t *)(const void *)record)[record->size / 8 - 1]
		       : 0;
}
