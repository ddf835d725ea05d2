/* What perf is no oracle for: flags, errors, placement, filters and names that read back. */

#include "pmc/names/names.h"
#include "pmc/base/array.h"
#include "pmc/base/sysfs.h"
#include "pmc/event/filter.h"
#include "pmc/event/format.h"
#include "pmc/event/placement.h"
#include "test/event/sysroot.h"
#include "test/support/unit.h"

#include <stdlib.h>
#include <string.h>

#define CPU "../../../devices/system/cpu/cpu"
#define RELEASE "../../../../proc/sys/kernel/osrelease"
#define UNCORE (EVENT_PACKAGE | EVENT_NO_LEVELS | EVENT_NO_SAMPLES)

static const struct caller root = { .privileged = true }, user = { .uid = 1234, .gid = 1234 };

/* Two packages of two cores of two threads: CPUs 0, 1, 4 and 5 are the first package. */
static void make_server(void)
{
	setenv("LIBPFM_FORCE_PMU", "skl", 1);
	sysroot_make();
	sysroot_add_core("cpu", 4);
	sysroot_add("cpu/caps/max_precise=2", "cpu/events/slots=event=0,umask=4",
		    "cpu/events/topdown-retiring=event=0,umask=0x80", "software/type=1",
		    "intel_pt/type=8", "tracepoint/type=2", "uprobe/type=7", "untyped/cpumask=0",
		    NULL);
	sysroot_add("msr/type=10", "msr/format/event=config:0-63", "msr/events/margin=event=7",
		    "msr/events/margin.snapshot=1", "msr/events/margin.unit=degrees C",
		    "msr/events/shared=event=8", "msr/events/shared.per-pkg=1",
		    "msr/events/odd=event=9", "msr/events/odd.scale=lots",
		    "msr/format/far=config3:0-7", "msr/format/bad=config:9-70", NULL);
	sysroot_add("uncore_imc_0/type=20", "uncore_imc_0/cpumask=0,2",
		    "uncore_imc_0/events/Reads=config=3", "uncore_imc_0/events/Reads.scale=0.25",
		    "uncore_imc_0/events/Reads.unit=MiB", "uncore_imc_0/events/ticks=config=1",
		    "uncore_imc_10/type=21", "uncore_imc_10/cpumask=0,2",
		    "uncore_imc_10/events/Reads=config=3", "uncore_imc_10/events/Reads.scale=0.25",
		    "uncore_imc_10/events/Reads.unit=MiB", "uncore_imc_free_running_0/type=22",
		    NULL);
	sysroot_add("cstate_core/type=30", "cstate_core/cpumask=0-3",
		    "cstate_core/events/ticks=config=2", "hv/type=31",
		    "hv/format/core=config:16-31", "hv/events/busy=config=1,core=?", NULL);
	sysroot_add(CPU "0/topology/physical_package_id=0", CPU "1/topology/physical_package_id=0",
		    CPU "2/topology/physical_package_id=1", CPU "3/topology/physical_package_id=1",
		    CPU "4/topology/physical_package_id=0", CPU "5/topology/physical_package_id=0",
		    CPU "6/topology/physical_package_id=1", CPU "7/topology/physical_package_id=1",
		    CPU "0/topology/thread_siblings_list=0,4",
		    CPU "1/topology/thread_siblings_list=1,5",
		    CPU "2/topology/thread_siblings_list=2,6",
		    CPU "3/topology/thread_siblings_list=3,7", NULL);
}

static struct event *resolve(const char *name)
{
	struct error err;
	struct event *event = names_resolve(name, &root, &err);

	ck_assert_msg(event, "%s: %s", name, err.text);
	return event;
}

static void assert_cpus(const char *name, size_t part, const char *wanted, const char *expected)
{
	struct event *event = resolve(name);
	struct cpuset from, cpus;
	struct text list = { 0 };
	struct error err;

	ck_assert_int_eq(cpuset_parse(&from, wanted, &err), 0);
	ck_assert_uint_lt(part, event->part_count);
	ck_assert_int_eq(event_part_cpus(event, &event->parts[part], &from, &cpus, &err), 0);
	cpuset_print(&cpus, &list);
	ck_assert_str_eq(list.data ? list.data : "", expected);
	text_free(&list);
	event_unref(event);
}

static const struct meaning {
	const char *written, *name;
	unsigned levels, flags;
	size_t parts;
} meanings[] = {
	{ "  'CYCLES:u'\r\n", "cycles", LEVEL_USER, EVENT_HARDWARE, 1 },
	{ "cycles:kpp", "cycles:pp", LEVEL_OS, EVENT_HARDWARE, 1 },
	{ "cs:uk", "cs", LEVEL_BOTH, EVENT_KERNEL_ONLY, 1 },
	{ "Task \t Switch:k", "task switch", LEVEL_OS, EVENT_KERNEL_ONLY, 1 },
	{ "task_switch", "task switch", 0, EVENT_KERNEL_ONLY, 1 },
	{ "software/config=0/", "software/config=0/", 0, EVENT_NO_LEVELS, 1 },
	{ "CPU/Event=0x3C, Edge/:uH", "CPU/Event=0x3C, Edge/H", LEVEL_USER, EVENT_HARDWARE, 1 },
	{ "cpu/event=0x3c,any/", "cpu/event=0x3c,any/", 0, EVENT_HARDWARE | EVENT_ROOT_ONLY, 1 },
	{ "r20003c", "r20003c", 0, EVENT_HARDWARE | EVENT_ROOT_ONLY, 1 },
	{ "r8000", "r8000", 0, EVENT_HARDWARE | EVENT_NEEDS_LEADER | EVENT_NO_SAMPLES, 1 },
	{ "slots", "slots", 0, EVENT_HARDWARE | EVENT_NEEDS_LEADER | EVENT_NO_SAMPLES, 1 },
	{ "INST_RETIRED:ANY_P:u:c=2", "INST_RETIRED:ANY_P:c=2", LEVEL_USER, EVENT_HARDWARE, 1 },
	{ "INST_RETIRED:ANY_P:u=1:k=1", "INST_RETIRED:ANY_P", LEVEL_BOTH, EVENT_HARDWARE, 1 },
	{ "INST_RETIRED:ANY_P:upp", "INST_RETIRED:ANY_P:pp", LEVEL_USER, EVENT_HARDWARE, 1 },
	{ "imc/reads/", "imc/reads/", 0, EVENT_HARDWARE | UNCORE, 2 },
	{ "uncore_imc_*/reads/", "uncore_imc_*/reads/", 0, EVENT_HARDWARE | UNCORE, 2 },
	{ "uncore_imc/config=1/", "uncore_imc/config=1/", 0, EVENT_HARDWARE | UNCORE, 2 },
	{ "msr/margin/", "msr/margin/", 0, EVENT_GAUGE | EVENT_NO_LEVELS | EVENT_NO_SAMPLES, 1 },
	{ "msr/shared/", "msr/shared/", 0, UNCORE, 1 },
	{ "mem:0x1000:x", "mem:0x1000:x", 0, EVENT_PROBE | EVENT_USER_ONLY, 1 },
	{ "mem:0x7fff800000000000", "mem:0x7fff800000000000", 0, EVENT_PROBE | EVENT_ROOT_ONLY, 1 },
	{ "cycles:e", "cycles:e", 0, EVENT_HARDWARE | EVENT_ROOT_ONLY, 1 },
	{ "INST_RETIRED:ANY_P:excl=1", "INST_RETIRED:ANY_P:excl=1", 0,
	  EVENT_HARDWARE | EVENT_ROOT_ONLY, 1 },
	{ "mem:0xffff800000000000", "mem:0xffff800000000000", 0,
	  EVENT_PROBE | EVENT_ROOT_ONLY | EVENT_KERNEL_ONLY, 1 },
};

static void assert_meaning(const struct meaning *meaning)
{
	struct event *event = resolve(meaning->written), *again = resolve(event->name);

	ck_assert_str_eq(event->name, meaning->name);
	ck_assert_msg(event->levels == meaning->levels && event->flags == meaning->flags &&
			      event->part_count == meaning->parts,
		      "%s: levels %u, flags %#x, %zu parts", meaning->written, event->levels,
		      event->flags, event->part_count);
	ck_assert_msg(event_same(event, again) && !again->levels, "%s reads back as another",
		      meaning->written);
	event_unref(event);
	event_unref(again);
}

START_TEST(a_name_has_its_flags_and_reads_back)
{
	make_server();
	for (size_t i = 0; i < ARRAY_LEN(meanings); i++)
		assert_meaning(&meanings[i]);
}
END_TEST

START_TEST(the_name_term_gives_the_label)
{
	static const struct {
		const char *name, *label;
	} cases[] = {
		{ "cpu/event=0x3c,name=mine/", "mine" },
		{ "cs/name='a,b=c'/", "a,b=c" },
		{ "cs/ Name = \"a b\" /", "a b" },
		{ "cs/name=first,period=9,name=last/", "last" },
		{ "cs/metric-id=a/", NULL },
		{ "cs/name/", NULL },
		{ "cs", NULL },
	};

	make_server();
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct event *event = resolve(cases[i].name);

		ck_assert_pstr_eq(event->label, cases[i].label);
		ck_assert_str_eq(event->name, cases[i].name);
		event_unref(event);
	}
}
END_TEST

static void assert_warning(const char *name, const char *words)
{
	struct event *event = resolve(name);

	ck_assert_msg(event->warning && strstr(event->warning, words), "%s has no warning", name);
	event_unref(event);
}

START_TEST(a_name_that_may_mislead_has_a_warning)
{
	make_server();
	assert_warning("cpu/event=0x3c,freq=9/", "is ignored");
	assert_warning("INST_RETIRED:ANY_P:period=9", "is ignored");
	assert_warning("cs/call-graph=fp,percore/S", "call-graph is ignored");
	assert_warning("cs/call-graph=fp,percore/S", "percore");
	assert_warning("cs/call-graph=fp,percore/S", ":S is ignored");
	assert_warning("L2-loads/period=9/", "last-level");
	assert_warning("L2-loads", "last-level");
	assert_warning("dummy", "stays at zero");
	assert_warning("dummy:G", "stays at zero");
}
END_TEST

static const struct {
	const char *name;
	int code;
	const char *reason;
} refusals[] = {
	{ " ", EINVAL, "missing" },
	{ "cycels", EINVAL, "did you mean cycles?" },
	{ "L1-dcache-load-mises", EINVAL, "did you mean L1-dcache-load-misses?" },
	{ "longest_lat_cache.mis", EINVAL, "did you mean LONGEST_LAT_CACHE:MISS?" },
	{ "uncore_imc/raeds/", EINVAL, "did you mean uncore_imc/Reads/?" },
	{ "qqqqqqqq", EINVAL, "ctrdesc" },
	{ "cycels/period=1000/", EINVAL, "did you mean cycles?" },
	{ "RETIRED_INSTRUCTIONS/name=a/", EOPNOTSUPP, "is known on this machine" },
	{ "cs/no-inherit/", EOPNOTSUPP, "no-inherit" },
	{ "cpu/event=1,inherit=0/", EOPNOTSUPP, "inherit=0" },
	{ "cycles/nr=3/", EOPNOTSUPP, "term nr" },
	{ "cycles/branch_type=any/", EOPNOTSUPP, "branch_type" },
	{ "cpu/event=1,aux-output/", EOPNOTSUPP, "aux-output" },
	{ "cpu/event=1,@sink/", EOPNOTSUPP, "@sink" },
	{ "cpu/event=1,percore=2/", EINVAL, "percore is 0 or 1" },
	{ "cpu/config=1,config=2/", EINVAL, "set already" },
	{ "cpu/config=1,r2/", EINVAL, "set already" },
	{ "cs/config=2/", EINVAL, "takes no fields" },
	{ "1:3", EINVAL, "PMU/config=0x3/" },
	{ "INST_RETIRED:ANY_P:cpu=1", EOPNOTSUPP, "cpu=" },
	{ "cycles:uu", EINVAL, "twice" },
	{ "cycles:pppp", EINVAL, ":ppp" },
	{ "cycles:h", EOPNOTSUPP, "hypervisor" },
	{ "{cycles}", EINVAL, "braces" },
	{ "duration_time", EOPNOTSUPP, "enabled_ns" },
	{ "iTLB-stores", EINVAL, "iTLB has no stores" },
	{ "r10000000000000000", EINVAL, "unknown event" },
	{ "cpu/event=0x100/", EINVAL, "at most 0xff" },
	{ "cpu/event=-1/", EINVAL, "needs a number" },
	{ "cpu/evnt=1/", EINVAL, "it has config any cmask edge event" },
	{ "cpu/event=1", EINVAL, "PMU/TERMS/" },
	{ "cpu/event=1,,edge/", EINVAL, "not a list" },
	{ "cpu/..=1/", EINVAL, "not a list" },
	{ "cpu/cycles,cmask=1/", EINVAL, "takes no fields" },
	{ "msr/margin.unit/", EINVAL, "unknown event" },
	{ "msr/odd/", EOPNOTSUPP, "scale" },
	{ "msr/far=1/", EOPNOTSUPP, "config3" },
	{ "msr/bad=1/", EOPNOTSUPP, "unknown format" },
	{ "untyped/config=1/", EOPNOTSUPP, "no type" },
	{ "hv/busy/", EINVAL, "needs a value for core" },
	{ "ticks", EINVAL, "write PMU/EVENT/" },
	{ "uncore_imc_1/reads/", EOPNOTSUPP, "no uncore_imc_1 PMU" },
	{ "power/energy-pkg/", EOPNOTSUPP, "no power PMU" },
	{ "RETIRED_INSTRUCTIONS", EOPNOTSUPP, "is known on this machine" },
	{ "offcore_response.all_reads.any_response", EOPNOTSUPP, "for the vendor's names" },
	{ "offcore_response.demand_rfo.l3_hit", EOPNOTSUPP, "for the vendor's names" },
	{ "idq.some_later_event", EINVAL, "for the vendor's names" },
	{ "INST_RETIRED:ANY_P:u=0", EINVAL, "no level" },
	{ "UOPS_ISSUED:ANY:c=1:ue", EINVAL, "one thing to perf" },
	{ "uops_issued.any:I:u", EINVAL, "one thing to perf" },
	{ "intel_pt//", EOPNOTSUPP, "counts nothing" },
	{ "tracepoint/config=1/", EOPNOTSUPP, "by name" },
	{ "uprobe/config1=0x1000/", EOPNOTSUPP, "by name" },
	{ "mem:0x1000:wx", EINVAL, "not both" },
	{ "mem:0x1000:uW", EINVAL, "mem:ADDRESS" },
	{ "mem:0x1000/9", EINVAL, "length" },
	{ "mem:main", EINVAL, "mem:ADDRESS" },
	{ "kprobe:schedule x=@jiffies", EINVAL, "kprobe:SYMBOL" },
};

static void assert_refused(const char *name, int code, const char *reason)
{
	struct error err;

	ck_assert_msg(!names_resolve(name, &root, &err), "%s was accepted", name);
	ck_assert_msg(err.code == code && strstr(err.text, reason), "%s: %d %s", name, err.code,
		      err.text);
}

START_TEST(a_refusal_gives_its_reason)
{
	make_server();
	for (size_t i = 0; i < ARRAY_LEN(refusals); i++)
		assert_refused(refusals[i].name, refusals[i].code, refusals[i].reason);
}
END_TEST

START_TEST(counts_of_different_scales_are_not_summed)
{
	make_server();
	sysroot_add("uncore_imc_10/events/Reads.scale=0.5", NULL);
	assert_refused("imc/reads/", EINVAL, "different scales");
	sysroot_add("uncore_imc_10/events/Reads.scale=0.25", "uncore_imc_10/events/Reads.unit=KiB",
		    NULL);
	assert_refused("imc/reads/", EINVAL, "different scales");
	sysroot_add("uncore_imc_10/events/Reads.unit=MiB", "uncore_imc_10/events/Reads.snapshot=1",
		    NULL);
	assert_refused("imc/reads/", EINVAL, "different scales");
	/* The word is an alias on one PMU, and a field on the other. */
	sysroot_add("uncore_imc_10/format/reads=config:0", NULL);
	assert_refused("imc/reads/", EINVAL, "different scales");
}
END_TEST

START_TEST(energy_is_in_joules_however_it_is_named)
{
	make_server();
	sysroot_add("power/type=40", "power/cpumask=0", "power/format/event=config:0-7",
		    "power/events/energy-pkg=event=2", "power/events/energy-pkg.scale=0.5",
		    "power/events/energy-pkg.unit=Joules", NULL);
	struct event *event = resolve("power/event=2/");
	ck_assert_str_eq(event->unit, "Joules");
	ck_assert(event->scale == 0.5);
	event_unref(event);
}
END_TEST

START_TEST(a_name_is_limited_in_length_and_in_terms)
{
	char name[MAX_EVENT_NAME + 2] = "";

	make_server();
	memset(name, 'x', MAX_EVENT_NAME);
	assert_refused(name, EINVAL, "unknown event");
	name[MAX_EVENT_NAME] = 'x';
	assert_refused(name, E2BIG, "512 bytes");

	char *end = stpcpy(name, "cpu/edge");
	for (int terms = 1; terms < MAX_EVENT_TERMS; terms++)
		end = stpcpy(end, ",edge");
	stpcpy(end, "/");
	event_unref(resolve(name));
	stpcpy(end, ",edge/");
	assert_refused(name, E2BIG, "32 terms");
}
END_TEST

START_TEST(sysfs_gives_scale_unit_and_defaults)
{
	make_server();
	struct event *reads = resolve("reads"), *margin = resolve("margin"),
		     *precise = resolve("cycles:P");
	struct event *loads = resolve("cpu/mem-loads,ldlat=4/"),
		     *share = resolve("topdown-retiring");

	ck_assert_double_eq(reads->scale, 0.25);
	ck_assert_str_eq(reads->unit, "MiB");
	ck_assert_str_eq(margin->unit, "degrees_C");
	ck_assert_uint_eq(precise->parts[0].attr.precise_ip, 2);
	ck_assert_uint_eq(loads->parts[0].attr.config1, 4);
	ck_assert_uint_eq(share->parts[0].leader_config, 0x400);
	event_unref(reads);
	event_unref(margin);
	event_unref(precise);
	event_unref(loads);
	event_unref(share);
}
END_TEST

START_TEST(an_alias_is_not_taken_for_a_raw_code)
{
	make_server();
	sysroot_add("uncore_imc_free_running_0/events/read=config=0x20ff", NULL);
	struct event *full = resolve("uncore_imc_free_running/read/"), *bare = resolve("read");

	ck_assert_uint_eq(full->parts[0].attr.config, 0x20ff);
	ck_assert(event_same(full, bare));
	event_unref(full);
	event_unref(bare);
}
END_TEST

START_TEST(a_unit_mask_is_not_taken_for_a_modifier)
{
	make_server();
	setenv("LIBPFM_FORCE_PMU", "bdw", 1);
	struct event *shared = resolve("L2_LINES_IN:S"), *dotted = resolve("l2_lines_in.i:I");

	ck_assert_uint_eq(shared->parts[0].attr.config, 0x2f1);
	ck_assert_uint_eq(dotted->parts[0].attr.config, 0x1f1);
	ck_assert(dotted->parts[0].attr.exclude_idle);
	event_unref(shared);
	event_unref(dotted);
}
END_TEST

START_TEST(a_package_event_opens_once_for_what_the_cpus_touch)
{
	make_server();
	assert_cpus("imc/reads/", 0, "0-7", "0,2");
	assert_cpus("imc/reads/", 0, "5", "0");
	assert_cpus("imc/reads/", 1, "3,6-7", "2");
	assert_cpus("cstate_core/ticks/", 0, "0-7", "0-3");
	assert_cpus("cstate_core/ticks/", 0, "5,6", "1-2");
	assert_cpus("msr/shared/", 0, "1-7", "1-2");
	assert_cpus("msr/margin/", 0, "1-7", "1-7");
	sysroot_add("uncore_imc_0/cpumask=1,2", NULL); /* as when CPU 0 goes offline */
	assert_cpus("imc/reads/", 0, "5", "1");
	sysroot_add("cstate_core/cpumask=0-7", NULL); /* one for each thread */
	assert_cpus("cstate_core/ticks/", 0, "5,6", "5-6");
}
END_TEST

START_TEST(a_hybrid_has_a_part_for_each_core_type)
{
	setenv("LIBPFM_FORCE_PMU", "ix86arch", 1);
	sysroot_make();
	sysroot_add_core("cpu_core", 4);
	sysroot_add_core("cpu_atom", 8);
	sysroot_add("cpu_core/cpus=0-3", "cpu_atom/cpus=4-6", NULL);
	assert_cpus("cycles", 0, "2-7", "4-6");
	assert_cpus("cpu/instructions/", 1, "2-7", "2-3");
	assert_cpus("cpu_atom/cycles/", 0, "0", "");
	sysroot_add("cpu_atom/cpus=4-7", NULL); /* as when CPU 7 comes online */
	assert_cpus("r3c", 0, "2-7", "4-7");
}
END_TEST

static void assert_encoding(const char *name, size_t part, uint32_t type, uint64_t config)
{
	struct event *event = resolve(name);

	ck_assert_uint_eq(event->parts[part].attr.type, type);
	ck_assert_uint_eq(event->parts[part].attr.config, config);
	event_unref(event);
}

START_TEST(big_little_needs_no_extended_type_before_linux_6_6)
{
	sysroot_make();
	sysroot_add("armv8_big/type=8", "armv8_big/cpus=0", "armv8_big/format/event=config:0-15",
		    "armv8_big/events/br_retired=event=0x21",
		    "armv8_big/events/pc_write_retired=event=0x0c",
		    "armv8_big/events/l1d_tlb_refill=event=5", NULL);
	sysroot_add("armv8_little/type=9", "armv8_little/cpus=1",
		    "armv8_little/format/event=config:0-15",
		    "armv8_little/events/pc_write_retired=event=0x0c", NULL);
	sysroot_add(RELEASE "=6.1.0-18-arm64", NULL);
	assert_encoding("branches", 0, 8, 0x21);
	assert_encoding("branches", 1, 9, 0x0c);
	assert_encoding("dTLB-load-misses", 0, 8, 5);
	sysroot_add(RELEASE "=6.12.0", NULL);
	assert_encoding("branches", 1, PERF_TYPE_HARDWARE,
			9ULL << 32 | PERF_COUNT_HW_BRANCH_INSTRUCTIONS);
}
END_TEST

START_TEST(a_list_splits_outside_terms)
{
	ck_assert_uint_eq(names_first_length("cs,faults"), 2);
	ck_assert_uint_eq(names_first_length("cpu/event=1,umask=2/u,cs"), 21);
	ck_assert_uint_eq(names_first_length("cs,cpu/event=1,umask=2/"), 2);
	ck_assert_uint_eq(names_first_length("mem:0x10/8:w,msr/tsc/"), 12);
	ck_assert_uint_eq(names_first_length("uprobe:/a/b:f,msr/tsc/"), 13);
	ck_assert_uint_eq(names_first_length("cpu/event=1"), 11);
	ck_assert_uint_eq(names_first_length("a:b/period=1,time/,cs"), 18);
}
END_TEST

static const struct {
	const char *event, *filter;
	int for_root, for_user;
} filters[] = {
	{ "kmem:kmalloc", "bytes_req > 64", 0, 0 },
	{ "kmem:kmalloc", "ptr > 0xffff888000000000", 0, EPERM },
	{ "kmem:kmalloc", "bytes_req > 1&&!(call_site<5)", 0, EPERM },
	{ "kmem:kmalloc", "comm == \"ptr\"", 0, 0 },
	{ "kmem:kmalloc", "comm == \"a'\" || ptr\xa0> 1 || comm == \"'\"", 0, EPERM },
	{ "syscalls:sys_enter_openat", "filename ~ \"/etc/*\"", 0, EPERM },
	{ "syscalls:sys_enter_read", "fd == 3 && count > 1", 0, 0 },
	{ "syscalls:sys_enter_read", "count.function == schedule", 0, EPERM },
	{ "sched:sched_switch", "prev_comm == \"(\"", 0, 0 },
	{ "printk:console", "msg ~ \"*ffff*\"", 0, EPERM },
	{ "sched:sched_wak*", "pid == 1", 0, EPERM },
	{ "sched:sched_switch", "prev_pid == 1) || (prev_pid != 1", EINVAL, EINVAL },
	{ "sched:sched_switch", "prev_comm == \"a", EINVAL, EINVAL },
	{ "cs", "pid == 1", EINVAL, EINVAL },
};

static void assert_filter(const struct event *event, const char *filter,
			  const struct caller *caller, int code)
{
	struct error err = { 0 };
	const int result = filter_check(event, filter, caller, &err);

	ck_assert_msg((result ? err.code : 0) == code, "%s, for %u: %s", filter, caller->uid,
		      result ? err.text : "accepted");
}

START_TEST(a_filter_keeps_addresses_from_users)
{
	need_root();
	for (size_t i = 0; i < ARRAY_LEN(filters); i++) {
		struct event *event = resolve(filters[i].event);

		assert_filter(event, filters[i].filter, &root, filters[i].for_root);
		assert_filter(event, filters[i].filter, &user, filters[i].for_user);
		event_unref(event);
	}
	names_finish();
}
END_TEST

static uint64_t next_random(uint64_t *state)
{
	*state ^= *state << 13;
	*state ^= *state >> 7;
	return *state ^= *state << 17;
}

START_TEST(a_field_scatters_its_value_over_any_bits)
{
	uint64_t state = 1;

	for (int round = 0; round < 500; round++) {
		const uint64_t bits = next_random(&state) | 1, random = next_random(&state);
		struct perf_event_attr attr = { 0 };
		struct text text = { 0 };
		struct format format;
		uint64_t expected = 0;
		int used = 0;

		for (int bit = 0; bit < 64; bit++)
			if (bits >> bit & 1) {
				text_printf(&text, "%s%d", used ? "," : "config2:", bit);
				expected |= (random >> used++ & 1) << bit;
			}
		ck_assert(format_parse(&format, text.data));
		ck_assert(!format_deposit(&format, UINT64_C(1) << used, &attr));
		ck_assert(format_deposit(&format, random & ((UINT64_C(1) << used) - 1), &attr));
		ck_assert_uint_eq(attr.config2, expected);
		text_free(&text);
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_name_has_its_flags_and_reads_back);
	tcase_add_test(tests, the_name_term_gives_the_label);
	tcase_add_test(tests, a_name_that_may_mislead_has_a_warning);
	tcase_add_test(tests, a_refusal_gives_its_reason);
	tcase_add_test(tests, counts_of_different_scales_are_not_summed);
	tcase_add_test(tests, energy_is_in_joules_however_it_is_named);
	tcase_add_test(tests, a_name_is_limited_in_length_and_in_terms);
	tcase_add_test(tests, sysfs_gives_scale_unit_and_defaults);
	tcase_add_test(tests, an_alias_is_not_taken_for_a_raw_code);
	tcase_add_test(tests, a_unit_mask_is_not_taken_for_a_modifier);
	tcase_add_test(tests, a_package_event_opens_once_for_what_the_cpus_touch);
	tcase_add_test(tests, a_hybrid_has_a_part_for_each_core_type);
	tcase_add_test(tests, big_little_needs_no_extended_type_before_linux_6_6);
	tcase_add_test(tests, a_list_splits_outside_terms);
	tcase_add_test(tests, a_filter_keeps_addresses_from_users);
	tcase_add_test(tests, a_field_scatters_its_value_over_any_bits);
}
