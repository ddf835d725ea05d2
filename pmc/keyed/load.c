#include "pmc/keyed/load.h"

#include "pmc/base/array.h"
#include "pmc/base/log.h"
#include "pmc/base/syscall.h"
#include "pmc/base/thread.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* The id of the root of the whole cgroup v2 hierarchy. */
#define INITIAL_ROOT_CGROUP 1

enum {
	NEEDED_DESCRIPTORS = 40 /* for the maps and programs */
};

/* The compiled programs.bpf.c. */
extern const unsigned char keyed_object[];
extern const size_t keyed_object_size;

static int log_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0)));

static int log_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
	char *message, *rest;

	if (level == LIBBPF_DEBUG || !log_is_debugging() ||
	    vasprintf(&message, format, arguments) < 0)
		return 0;
	for (const char *line = strtok_r(message, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest))
		log_debug("%s", line);
	free(message);
	return 0;
}

static void start_libbpf(void)
{
	libbpf_set_print(log_libbpf);
}

static int refuse(const char *action, struct error *err)
{
	if (is_shortage(errno))
		return fail_shortage(err, errno);
	if (errno == EPERM)
		return fail(
			err, EPERM,
			"by, sum and waits need BPF, which pmcfs may not use; run it as root, with "
			"the bpf system call allowed and the kernel not locked down");
	if (errno == ENOSYS)
		return fail(err, EOPNOTSUPP,
			    "by, sum and waits need a kernel with CONFIG_BPF_SYSCALL and "
			    "CONFIG_BPF_EVENTS");
	return fail(err, EOPNOTSUPP,
		    "the kernel refused to %s a BPF program (%s); debug on the root ctl logs why",
		    action, strerror(errno));
}

/* If a probe of libbpf's lacks a descriptor, it takes the feature for absent from then on. */
static int check_descriptors(int fd, struct error *err)
{
	int spares[NEEDED_DESCRIPTORS];
	size_t count = 0;

	while (count < ARRAY_LEN(spares) && (spares[count] = fcntl(fd, F_DUPFD_CLOEXEC, 0)) >= 0)
		count++;
	const int result = count < ARRAY_LEN(spares) ? fail_shortage(err, EMFILE) : 0;
	while (count > 0)
		close(spares[--count]);
	return result;
}

/* libbpf would report each of these as a failure of its own probes. */
static int check_kernel(struct error *err)
{
	const int map = bpf_map_create(BPF_MAP_TYPE_HASH, NULL, 4, 4, 1, NULL);

	if (map < 0)
		return refuse("prepare", err);
	const int result = check_descriptors(map, err);
	close(map);
	if (result < 0)
		return -1;
	if (kernel_is_before("6.1"))
		return fail(err, EOPNOTSUPP, "by, sum and waits need Linux 6.1 or later");
	if (access(KERNEL_BTF, R_OK) < 0)
		return fail(err, EOPNOTSUPP,
			    "by, sum and waits need " KERNEL_BTF
			    "; use a kernel with CONFIG_DEBUG_INFO_BTF");
	return 0;
}

/* How many earlier inputs are on the same tracepoint. */
static unsigned hit_program_of(const struct keyed_layout *layout, unsigned input)
{
	unsigned earlier = 0;

	for (unsigned i = 0; i < input; i++)
		earlier += layout->shape.inputs[i].mode == INPUT_HITS &&
			   layout->tracepoints[i] == layout->tracepoints[input];
	return earlier;
}

static struct bpf_program *find_hit_program(const struct programs *programs, unsigned number)
{
	char name[32];

	snprintf(name, sizeof(name), "on_hit%u", number);
	return bpf_object__find_program_by_name(programs->object, name);
}

static bool needs_root_level(const struct shape *shape)
{
	return shape_uses_cgroups(shape) && shape->root_cgroup != INITIAL_ROOT_CGROUP;
}

static int choose_programs(const struct programs *programs, const struct keyed_layout *layout,
			   struct error *err)
{
	const struct shape *shape = &layout->shape;
	const bool reads = shape->reads_at_switch, retries = shape->reads_user_strings;
	const bool names_tasks = shape_names_tasks(shape), has_comm = shape->comm_at != NOT_IN_KEY;
	const bool follows_threads =
		shape->tid_at != NOT_IN_KEY || shape->times_syscalls || shape->times_scheduler;
	const struct {
		const char *name;
		bool needed;
	} needs[] = {
		{ "on_switch", reads || shape->times_scheduler },
		{ "on_wakeup", shape->times_scheduler },
		{ "on_first_wakeup", shape->times_scheduler },
		{ "on_syscall", shape->times_syscalls || (reads && shape->uid_at != NOT_IN_KEY) },
		{ "on_syscall_exit", shape->times_syscalls || retries },
		{ "on_fork", shape->of_process },
		{ "on_free", shape->of_process },
		{ "on_exec", shape->of_process || retries || follows_threads },
		{ "on_rename", has_comm ? reads : names_tasks },
		{ "on_exit", names_tasks || retries || shape->times_syscalls },
		{ "on_move", reads && shape_uses_cgroups(shape) },
		{ "on_rmdir", shape->cgroup_at != NOT_IN_KEY },
		{ "flush", reads || layout->shape.has_filter },
		{ "clear_column", shape->key_words && shape->input_count > 1 },
		{ "find_root", needs_root_level(shape) },
	};
	struct bpf_program *program;

	bpf_object__for_each_program(program, programs->object)
	{
		bool needed = false;

		for (size_t i = 0; i < ARRAY_LEN(needs); i++)
			needed |= needs[i].needed &&
				  strcmp(needs[i].name, bpf_program__name(program)) == 0;
		bpf_program__set_autoload(program, needed);
	}
	for (unsigned i = 0; i < shape->input_count; i++) {
		if (shape->inputs[i].mode != INPUT_HITS)
			continue;
		if (!(program = find_hit_program(programs, hit_program_of(layout, i))))
			return fail(
				err, E2BIG,
				"at most %d slots of a bank can use the fields of one tracepoint",
				MAX_SLOTS_ON_TRACEPOINT);
		bpf_program__set_autoload(program, true);
	}
	return 0;
}

static struct bpf_map *find_map(const struct programs *programs, const char *name)
{
	return bpf_object__find_map_by_name(programs->object, name);
}

static int size_maps(struct programs *programs, const struct keyed_layout *layout)
{
	const struct shape *shape = &layout->shape;
	const __u32 cells = (__u32)programs->cell_count;
	const struct {
		const char *name;
		bool needed;
		__u32 entries; /* 0 to keep the number in maps.bpf.h */
	} sizes[] = {
		{ "rows", shape->key_words, 0 },
		{ "task_names", shape_names_tasks(shape), 0 },
		{ "cgroup_names", shape->cgroup_at != NOT_IN_KEY, 0 },
		{ "members", shape->of_process, 0 },
		{ "waits", shape->times_scheduler || shape->times_syscalls, 0 },
		{ "retries", shape->reads_user_strings, 0 },
		{ "cells", true, cells },
		{ "events", true, cells },
		{ "held", layout->shape.has_filter, cells },
		{ "wakeups", true, (__u32)sysconf(_SC_PAGESIZE) },
	};
	struct bpf_map *rows = find_map(programs, "rows");

	for (size_t i = 0; i < ARRAY_LEN(sizes); i++)
		if (!sizes[i].needed || sizes[i].entries)
			bpf_map__set_max_entries(find_map(programs, sizes[i].name),
						 sizes[i].needed ? sizes[i].entries : 1);
	bpf_map__set_key_size(rows, MAX(shape->key_words, 1) * 8);
	bpf_map__set_value_size(rows, MAX(shape->column_count, 1) * 8);
	return bpf_map__set_initial_value(find_map(programs, ".rodata"), shape, sizeof(*shape));
}

static void *map_memory(const struct programs *programs, const char *name, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_map__fd(find_map(programs, name)), 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static int program_fd(const struct programs *programs, const char *name)
{
	return bpf_program__fd(bpf_object__find_program_by_name(programs->object, name));
}

static int connect_maps(struct programs *programs, const struct shape *shape, struct error *err)
{
	programs->rows = bpf_map__fd(find_map(programs, "rows"));
	programs->task_names = bpf_map__fd(find_map(programs, "task_names"));
	programs->cgroup_names = bpf_map__fd(find_map(programs, "cgroup_names"));
	programs->members = bpf_map__fd(find_map(programs, "members"));
	programs->events = bpf_map__fd(find_map(programs, "events"));
	programs->wakeups = bpf_map__fd(find_map(programs, "wakeups"));
	programs->flush = program_fd(programs, "flush");
	programs->clear_column = program_fd(programs, "clear_column");
	for (unsigned i = 0; i < MAX_SLOTS_ON_TRACEPOINT; i++)
		programs->hit_programs[i] = bpf_program__fd(find_hit_program(programs, i));
	if (!(programs->globals = map_memory(programs, ".bss", sizeof(struct globals))) ||
	    !(programs->cells =
		      map_memory(programs, "cells", programs->cell_count * sizeof(struct cell))))
		return fail_errno(err, "cannot map the totals of the BPF programs");
	if (needs_root_level(shape) &&
	    program_run_on(program_fd(programs, "find_root"), NO_CPU, 0) != 1)
		return fail(
			err, EOPNOTSUPP,
			"pmcfs runs outside the cgroups that are mounted; mount cgroup v2 again");
	return 0;
}

/* The program runs for every task on every CPU, although its event is the daemon's and disabled. */
static int attach_hit_program(const struct programs *programs, const struct keyed_layout *layout,
			      unsigned input)
{
	const struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					      .config = layout->tracepoints[input],
					      .disabled = 1 };
	const struct bpf_link_create_opts options = { .sz = sizeof(options),
						      .perf_event.bpf_cookie = input };
	const int event = perf_open(&attr, getpid(), -1, -1, 0);

	if (event < 0)
		return -1;
	const int link = bpf_link_create(programs->hit_programs[hit_program_of(layout, input)],
					 event, BPF_PERF_EVENT, &options);
	const int code = errno;
	close(event);
	errno = code;
	return link;
}

static int keep_link(struct programs *programs, int link, struct error *err)
{
	if (link < 0)
		return refuse("attach", err);
	programs->links[programs->link_count++] = link;
	return 0;
}

static int attach(struct programs *programs, const struct keyed_layout *layout, struct error *err)
{
	struct bpf_program *program;

	bpf_object__for_each_program(
		program,
		programs->object) if (bpf_program__autoload(program) &&
				      bpf_program__type(program) == BPF_PROG_TYPE_TRACING &&
				      keep_link(programs,
						bpf_raw_tracepoint_open(NULL,
									bpf_program__fd(program)),
						err) < 0) return -1;
	for (unsigned i = 0; i < layout->shape.input_count; i++)
		if (layout->shape.inputs[i].mode == INPUT_HITS &&
		    keep_link(programs, attach_hit_program(programs, layout, i), err) < 0)
			return -1;
	return 0;
}

int programs_load(struct programs *programs, const struct keyed_layout *layout, struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	/* libbpf caches what it finds out about the kernel, without a lock. */
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	const struct bpf_object_open_opts options = { .sz = sizeof(options),
						      .object_name = "pmcfs" };

	pthread_once(&once, start_libbpf);
	GUARD(&lock);
	if (check_kernel(err) < 0)
		return -1;
	if ((programs->cpu_count = libbpf_num_possible_cpus()) < 0)
		return fail_errno(err, "cannot count the possible CPUs");
	programs->cell_count = (size_t)programs->cpu_count * MAX(layout->shape.input_count, 1);
	if (!(programs->object = bpf_object__open_mem(keyed_object, keyed_object_size, &options)))
		return refuse("open", err);
	if (choose_programs(programs, layout, err) < 0)
		return -1;
	if (size_maps(programs, layout) < 0 || bpf_object__load(programs->object) < 0)
		return refuse("load", err);
	return connect_maps(programs, &layout->shape, err) < 0 ? -1 : attach(programs, layout, err);
}

void programs_unload(struct programs *programs)
{
	for (size_t i = 0; i < programs->link_count; i++)
		close(programs->links[i]);
	if (programs->globals)
		munmap((void *)programs->globals, sizeof(struct globals));
	if (programs->cells)
		munmap((void *)programs->cells, programs->cell_count * sizeof(struct cell));
	bpf_object__close(programs->object);
}

int program_run_on(int program, int cpu, uint64_t argument)
{
	struct bpf_test_run_opts run = { .sz = sizeof(run),
					 .ctx_in = &argument,
					 .ctx_size_in = sizeof(argument),
					 .flags = cpu >= 0 ? BPF_F_TEST_RUN_ON_CPU : 0,
					 .cpu = (__u32)MAX(cpu, 0) };

	return bpf_prog_test_run_opts(program, &run) < 0 ? -1 : (int)run.retval;
}

uint64_t programs_missed_hits(const struct programs *programs)
{
	struct bpf_program *program;
	uint64_t missed = 0;

	bpf_object__for_each_program(program, programs->object)
	{
		struct bpf_prog_info info = { 0 };
		__u32 size = sizeof(info);

		if (bpf_program__autoload(program) &&
		    bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
			missed += info.recursion_misses;
	}
	return missed;
}
