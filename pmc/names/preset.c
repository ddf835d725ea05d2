#include "pmc/names/preset.h"

#include "pmc/base/array.h"
#include "pmc/event/memo.h"
#include "pmc/event/trial.h"
#include "pmc/names/names.h"

#include <string.h>

enum {
	MAX_MEMBERS = 6
};

/* Rows of one name are alternatives, and the first that this machine can count is taken. */
static const struct preset_def {
	const char *name;
	const char *required[MAX_MEMBERS];
	const char *optional[MAX_MEMBERS];
} preset_defs[] = {
	{ "default",
	  { "task-clock", "context-switches", "cpu-migrations", "page-faults" },
	  { "cycles", "instructions", "branches", "branch-misses" } },
	{ "ipc", { "cycles", "instructions" }, { "task-clock" } },
	{ "branch", { "branches", "branch-misses" }, { "instructions" } },
	{ "cache",
	  { "cache-references", "cache-misses" },
	  { "L1-dcache-loads", "L1-dcache-load-misses", "LLC-loads", "LLC-load-misses" } },
	{ "tlb", { "dTLB-loads", "dTLB-load-misses" }, { "iTLB-load-misses", "instructions" } },
	{ "sched", { "task-clock", "context-switches", "cpu-migrations" }, { NULL } },

	{ "memory", { "uncore_imc/cas_count_read/", "uncore_imc/cas_count_write/" }, { NULL } },
	{ "memory",
	  { "uncore_imc/cas_count_read_sch0/", "uncore_imc/cas_count_read_sch1/",
	    "uncore_imc/cas_count_write_sch0/", "uncore_imc/cas_count_write_sch1/" },
	  { NULL } },
	{ "memory", { "uncore_imc/data_reads/", "uncore_imc/data_writes/" }, { NULL } },
	{ "memory",
	  { "uncore_imc_free_running/data_read/", "uncore_imc_free_running/data_write/" },
	  { NULL } },
	{ "memory", { AMD_CAS_READS, AMD_CAS_WRITES }, { NULL } },

	{ "power",
	  { "power/energy-pkg/" },
	  { "power/energy-cores/", "power/energy-ram/", "power/energy-gpu/",
	    "power/energy-psys/" } },
	{ "power", { "power/energy-psys/" }, { NULL } },

	/* Intel from Ice Lake on, Intel before that, and Zen 4 and 5. builtin.c has the formulas.
	 */
	{ "topdown",
	  { "cpu/topdown-retiring/", "cpu/topdown-bad-spec/", "cpu/topdown-fe-bound/",
	    "cpu/topdown-be-bound/" },
	  { "int_misc.uop_dropping", "int_misc.clears_count" } },
	{ "topdown",
	  { "cpu/topdown-total-slots/", "cpu/topdown-slots-issued/", "cpu/topdown-slots-retired/",
	    "cpu/topdown-fetch-bubbles/", "cpu/topdown-recovery-bubbles/" },
	  { "cycles", "cpu/event=0x3c,umask=2/", "cpu/event=0x3c,umask=1/" } },
	{ "topdown",
	  { "cpu/de_no_dispatch_per_slot.no_ops_from_frontend/",
	    "cpu/de_no_dispatch_per_slot.backend_stalls/",
	    "cpu/de_no_dispatch_per_slot.smt_contention/", "cpu/de_src_op_disp.all/",
	    "cpu/ex_ret_ops/", "cpu/ls_not_halted_cyc/" },
	  { NULL } },
};

struct members {
	struct event *events[2 * MAX_MEMBERS];
	size_t count;
};

static int add_member(struct members *members, const char *name,
		      int (*try)(const struct event *event, struct error *err), struct error *err)
{
	struct event *event = names_lookup(name, err);

	if (!event || try(event, err) < 0) {
		event_unref(event);
		return -1;
	}
	members->events[members->count++] = event;
	return 0;
}

static bool has_alternative(const struct preset_def *def)
{
	return def + 1 < preset_defs + ARRAY_LEN(preset_defs) &&
	       strcmp(def[1].name, def->name) == 0;
}

/* The caller frees the members, whatever the result. */
static int resolve_members(const struct preset_def *def, struct members *members, struct error *err)
{
	for (size_t i = 0; i < MAX_MEMBERS && def->required[i]; i++) {
		if (add_member(members, def->required[i], trial_open_if_real, err) == 0)
			continue;
		if (!is_shortage(err->code))
			error_set(
				err, EOPNOTSUPP,
				"preset %s needs %s%s, which this machine cannot count; info lists "
				"the presets that work here",
				def->name, def->required[i],
				has_alternative(def) ? " or the like" : "");
		return -1;
	}
	for (size_t i = 0; i < MAX_MEMBERS && def->optional[i]; i++)
		if (add_member(members, def->optional[i], trial_open, err) < 0 &&
		    is_shortage(err->code))
			return -1;
	return 0;
}

static int build_preset(const struct preset_def *def, struct preset *preset, struct error *err)
{
	struct members members = { .count = 0 };
	const int result = resolve_members(def, &members, err);

	*preset = (struct preset){ 0 };
	for (size_t i = 0; result == 0 && i < members.count; i++) {
		text_printf(&preset->events, "%s%s", i ? "," : "", members.events[i]->name);
		/* Other banks may want counters later, and sharing costs nothing while all fit. */
		preset->shared |= members.events[i]->flags & EVENT_HARDWARE;
	}
	for (size_t i = 0; i < members.count; i++)
		event_unref(members.events[i]);
	if (!preset->events.failed)
		return result;
	text_free(&preset->events);
	return fail_memory(err);
}

static bool is_first_alternative(size_t row)
{
	return row == 0 || strcmp(preset_defs[row].name, preset_defs[row - 1].name) != 0;
}

static int fail_unknown(const char *name, struct error *err)
{
	struct text names = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(preset_defs); i++)
		if (is_first_alternative(i))
			text_printf(&names, " %s", preset_defs[i].name);
	error_set(err, EINVAL, "unknown preset \"%.60s\"; the presets are%s", name,
		  names.failed ? " in info" : names.data);
	text_free(&names);
	return -1;
}

int preset_find(const char *name, struct preset *preset, struct error *err)
{
	bool known = false;

	for (size_t i = 0; i < ARRAY_LEN(preset_defs); i++) {
		struct error reason;

		if (strcasecmp(preset_defs[i].name, name) != 0)
			continue;
		if (build_preset(&preset_defs[i], preset, &reason) == 0)
			return 0;
		if (!known || is_shortage(reason.code))
			*err = reason;
		if (is_shortage(err->code))
			return -1;
		known = true;
	}
	return known ? -1 : fail_unknown(name, err);
}

static int build_list(struct text *names, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(preset_defs); i++) {
		struct preset preset;

		if (!is_first_alternative(i))
			continue;
		if (preset_find(preset_defs[i].name, &preset, err) == 0) {
			text_printf(names, " %s", preset_defs[i].name);
			text_free(&preset.events);
		} else if (is_shortage(err->code)) {
			return -1;
		}
	}
	return 0;
}

int preset_list(struct text *out, struct error *err)
{
	return memo_recall(MEMO_PRESETS, build_list, out, err);
}
