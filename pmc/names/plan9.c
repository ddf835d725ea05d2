/* The names of Plan 9's devpmc, and its EVENT UMASK pairs. */

#include "pmc/base/array.h"
#include "pmc/base/number.h"
#include "pmc/names/libpfm.h"
#include "pmc/names/syntax.h"
#include "pmc/names/unknown.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/* Plan 9's tables cover the first two. SANDY_BRIDGE falls back to INTEL, and all to ANY. */
enum cpu {
	K10,
	SANDY_BRIDGE,
	ZEN,
	INTEL,
	ARM,
	ANY,
	CPU_KINDS
};

#define REQUESTS "on K10 this is Plan 9's code, which counts all L2 requests"
#define REFILLS "this is Plan 9's code, which counts refills"
#define STORES "on Sandy Bridge this is Plan 9's code, which counts only requests for ownership"

/* A CPU has an entry only if that counts what the name says, or is the code that Plan 9 used. */
static const struct plan9_event {
	const char *names[2];
	const char *on[CPU_KINDS];
	const char *warnings[SANDY_BRIDGE + 1];
} plan9_events[] = {
	{ { "locked instr" }, .on = { [K10] = "r124" } },
	{ { "locked cycles nonspec", "locked cycles nonspecul" }, .on = { [K10] = "r424" } },
	{ { "SMI intr" }, .on = { [K10] = "r2b", [ZEN] = "SMI_RECEIVED", [INTEL] = "msr/smi/" } },
	{ { "DC access", "data access" }, .on = { [K10] = "r40", [ANY] = "L1-dcache-loads" } },
	{ { "DC miss", "data miss" }, .on = { [K10] = "r41" } },
	{ { "DC refills" }, .on = { [K10] = "r1f42", [ARM] = "L1D_CACHE_REFILL" } },
	{ { "DC evicted" }, .on = { [K10] = "r3f42" }, .warnings = { [K10] = REFILLS } },
	{ { "L1 DTLB miss" }, .on = { [K10] = "r745" } },
	{ { "L2 DTLB miss" }, .on = { [K10] = "r746", [ANY] = "dTLB-load-misses" } },
	{ { "L1 DTLB hit" }, .on = { [K10] = "r34d" } },
	{ { "global TLB flush" }, .on = { [K10] = "r54" } },
	{ { "L2 hit" },
	  .on = { [K10] = "r3f7d",
		  [SANDY_BRIDGE] = "r424",
		  [ZEN] = "l2_cache_req_stat.ic_dc_hit_in_l2" },
	  .warnings = { REQUESTS, STORES } },
	{ { "L2 miss" },
	  .on = { [K10] = "rf7e",
		  [SANDY_BRIDGE] = "r824",
		  [ZEN] = "l2_cache_req_stat.ic_dc_miss_in_l2",
		  [INTEL] = "L2_RQSTS:MISS",
		  [ARM] = "L2D_CACHE_REFILL" },
	  .warnings = { [SANDY_BRIDGE] = STORES } },
	{ { "IC miss", "instr miss" }, .on = { [K10] = "r81", [ANY] = "L1-icache-load-misses" } },
	{ { "IC refill from L2" }, .on = { [K10] = "r82", [ZEN] = "ic_cache_fill_l2" } },
	{ { "IC refill from system" }, .on = { [K10] = "r83", [ZEN] = "ic_cache_fill_sys" } },
	{ { "L1 ITLB miss" }, .on = { [K10] = "r84", [ZEN] = "L1_ITLB_MISS_L2_ITLB_HIT" } },
	{ { "L2 ITLB miss" }, .on = { [K10] = "r385", [ANY] = "iTLB-load-misses" } },
	{ { "DRAM access" }, .on = { [K10] = "r3fe0" } },
	{ { "L3 miss core 0" }, .on = { [K10] = "r4000013e1" } },
	{ { "L3 miss core 1" }, .on = { [K10] = "r4000023e1" } },
	{ { "L3 miss core 2" }, .on = { [K10] = "r4000043e1" } },
	{ { "L3 miss core 3" }, .on = { [K10] = "r4000083e1" } },
	{ { "L3 miss socket", "L3 miss" }, .on = { [K10] = "r40000f3e1" } },

	{ { "unhalted cycles" }, .on = { [ANY] = "cycles" } },
	{ { "instr" }, .on = { [ANY] = "instructions" } },
	{ { "branch instr" }, .on = { [ANY] = "branches" } },
	{ { "branch misses" }, .on = { [ANY] = "branch-misses" } },
	/* The kernel gives these generic names other meanings on AMD and Arm. */
	{ { "ref cycles" }, .on = { [INTEL] = "bus-cycles" } },
	{ { "LLC ref" }, .on = { [INTEL] = "cache-references" } },
	{ { "LLC miss", "Llast misses" }, .on = { [INTEL] = "cache-misses" } },

	{ { "DTLB walk cycles" }, .on = { [SANDY_BRIDGE] = "r449" } },
	{ { "DTLB miss" },
	  .on = { [SANDY_BRIDGE] = "r208", [INTEL] = "DTLB_LOAD_MISSES:WALK_COMPLETED" } },
	{ { "DTLB hit" },
	  .on = { [SANDY_BRIDGE] = "r408" },
	  .warnings = { [SANDY_BRIDGE] =
				"this is Plan 9's code, which counts cycles of page walks" } },
	{ { "IL2 hit" }, .on = { [SANDY_BRIDGE] = "r1024", [INTEL] = "L2_RQSTS:CODE_RD_HIT" } },
	{ { "IL2 miss" }, .on = { [SANDY_BRIDGE] = "r2024", [INTEL] = "L2_RQSTS:CODE_RD_MISS" } },
	{ { "ITLB miss" },
	  .on = { [SANDY_BRIDGE] = "r285", [INTEL] = "ITLB_MISSES:WALK_COMPLETED" } },
	{ { "ITLB walk cycles" }, .on = { [SANDY_BRIDGE] = "r485" } },
	{ { "ITLB flush" }, .on = { [SANDY_BRIDGE] = "r1ae", [INTEL] = "ITLB:ITLB_FLUSH" } },
	{ { "mem loads" },
	  .on = { [SANDY_BRIDGE] = "rf1d0", [INTEL] = "MEM_INST_RETIRED:ALL_LOADS" } },
	{ { "mem stores" },
	  .on = { [SANDY_BRIDGE] = "rf2d0", [INTEL] = "MEM_INST_RETIRED:ALL_STORES" } },
	{ { "mem ops" }, .on = { [SANDY_BRIDGE] = "rf3d0" } },
};

/* Keyed by libpfm4's core model. The first match applies, and any other x86 is Intel. */
static const struct {
	const char *pattern;
	enum cpu cpu;
} cpus_by_model[] = {
	{ "amd64_fam10h*", K10 }, { "amd64_fam17h*", ZEN }, { "amd64_*_zen*", ZEN },
	{ "amd64*", ANY },	  { "arm*", ARM },	    { "snb*", SANDY_BRIDGE },
#ifdef __x86_64__
	{ "*", INTEL },
#endif
};

static enum cpu identify_cpu(void)
{
	struct model models[MAX_MODELS];

	if (libpfm_models(models) == 0 || models[0].kind > MODEL_ARCHITECTURAL)
		return ANY;
	for (size_t i = 0; i < ARRAY_LEN(cpus_by_model); i++)
		if (fnmatch(cpus_by_model[i].pattern, models[0].name, 0) == 0)
			return cpus_by_model[i].cpu;
	return ANY;
}

static int encode_row(struct parse_state *parse, const struct plan9_event *row, struct error *err)
{
	enum cpu cpu = identify_cpu();

	if (cpu <= SANDY_BRIDGE)
		parse->event->warning = row->warnings[cpu];
	if (cpu == SANDY_BRIDGE && !row->on[cpu])
		cpu = INTEL;
	const char *meaning = row->on[cpu] ? row->on[cpu] : row->on[ANY];
	if (meaning && parse_redirect(parse, meaning, err) == ENCODED)
		return ENCODED;
	if (meaning && err->code != EINVAL)
		return -1;
	return fail(err, EOPNOTSUPP,
		    "this CPU has no event that means Plan 9's \"%s\"; choose one from ctrdesc",
		    parse->event->name);
}

/* Plan 9's ctl prints numbers, so its scripts hold K10 codes, which mean other events on Zen. */
static int refuse_k10_code(uint64_t code, uint64_t mask, struct error *err)
{
	char raw[32];

	snprintf(raw, sizeof(raw), "r%jx",
		 (uintmax_t)((code >> 8) << 32 | mask << 8 | (code & 0xff)));
	for (const struct plan9_event *row = plan9_events;
	     row < plan9_events + ARRAY_LEN(plan9_events); row++)
		if (row->on[K10] && strcmp(row->on[K10], raw) == 0)
			return fail(err, EOPNOTSUPP,
				    "that is K10's code for \"%s\"; use the name, or %s if you "
				    "mean this CPU's",
				    row->names[0], raw);
	return 0;
}

/* As on Plan 9, the numbers are a raw code for the CPU at hand. */
static int encode_pair(struct parse_state *parse, struct error *err)
{
	uint64_t code, mask;
	char terms[64];
	const char *rest = number_scan(parse->stem, 0, &code);
	const size_t blanks = rest ? strspn(rest, " \t") : 0;

	if (blanks == 0 || !number_parse(rest + blanks, 0, &mask))
		return NO_MATCH;
	if (identify_cpu() == ZEN && refuse_k10_code(code, mask, err) < 0)
		return -1;
	snprintf(terms, sizeof(terms), mask ? "cpu/event=%#jx,umask=%#jx/" : "cpu/event=%#jx/",
		 (uintmax_t)code, (uintmax_t)mask);
	parse->event->warning =
		"these numbers mean what this CPU's manual says, whatever they did on another";
	return parse_redirect(parse, terms, err);
}

int plan9_encode(struct parse_state *parse, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(plan9_events); i++)
		for (size_t j = 0; j < ARRAY_LEN(plan9_events[i].names); j++) {
			const char *name = plan9_events[i].names[j];

			if (name && names_same_words(parse->stem, name)) {
				parse_rename(parse, name);
				return encode_row(parse, &plan9_events[i], err);
			}
		}
	return encode_pair(parse, err);
}

int plan9_list(event_visitor *visit, void *context, struct error *err)
{
	(void)err;
	for (size_t i = 0; i < ARRAY_LEN(plan9_events); i++)
		visit(&(struct event_listing){ plan9_events[i].names[0], "plan9", "",
					       "As in Plan 9's devpmc", false },
		      context);
	return 0;
}
