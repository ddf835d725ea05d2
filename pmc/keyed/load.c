#include "pmc/keyed/load.h"

#include "pmc/base/array.h"
#include "pmc/base/log.h"
#include "pmc/base/syscall.h"
#include "pmc/base/thread.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <bpf/skel_internal.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* The id of the root of the whole cgroup v2 hierarchy. */
#define INITIAL_ROOT_CGROUP 1

enum {
	LOG_BYTES = 16 << 20,
	MAX_MAPS = 32,
};

static const char *const map_names[MAP_COUNT] = { "rows",    "task_names", "cgroup_names",
						  "members", "events",	   "wakeups",
						  "cells",   "pmcfs.bss" };

/* The compiled programs.bpf.c. */
extern const unsigned char keyed_object[];
extern const size_t keyed_object_size;

static int log_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0)));

static void log_lines(char *lines)
{
	char *rest;

	for (const char *line = strtok_r(lines, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest))
		log_debug("%s", line);
}

static int log_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
	char *message;

	if (level == LIBBPF_DEBUG || !log_is_debugging() ||
	    vasprintf(&message, format, arguments) < 0)
		return 0;
	log_lines(message);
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

static int refuse_load(const struct shape *shape, struct error *err)
{
	for (unsigned i = 0; errno == EINVAL && i < shape->input_count; i++)
		if (shape->inputs[i].multiplexed)
			return fail(
				err, EOPNOTSUPP,
				"shared slots with keys need bpf_perf_event_read_value, which some "
				"6.12 kernels lack; use noshare with fewer events, or another "
				"kernel");
	return refuse("load", err);
}

static int check_kernel(struct error *err)
{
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

static bool needs_root_level(const struct shape *shape)
{
	return shape_uses_cgroups(shape) && shape->root_cgroup != INITIAL_ROOT_CGROUP;
}

static int count_hit_programs(const struct keyed_layout *layout, struct error *err)
{
	unsigned count = 0;

	for (unsigned i = 0; i < layout->shape.input_count; i++)
		if (layout->shape.inputs[i].mode == INPUT_HITS)
			count = MAX(count, hit_program_of(layout, i) + 1);
	if (count > MAX_SLOTS_ON_TRACEPOINT)
		return fail(err, E2BIG,
			    "at most %d slots of a bank can use the fields of one tracepoint",
			    MAX_SLOTS_ON_TRACEPOINT);
	return (int)count;
}

/* Lists the chosen programs in the order in which they are loaded. Returns their number. */
static size_t choose_programs(struct bpf_object *object, const struct keyed_layout *layout,
			      int hits, enum program_id chosen[PROGRAM_COUNT])
{
	const struct shape *shape = &layout->shape;
	const bool reads = shape->reads_at_switch, retries = shape->reads_user_strings;
	const bool names_tasks = shape_names_tasks(shape), has_comm = shape->comm_at != NOT_IN_KEY;
	const bool follows_threads =
		shape->tid_at != NOT_IN_KEY || shape->times_syscalls || shape->times_scheduler;
	const struct {
		const char *name;
		bool needed;
	} needs[PROGRAM_COUNT] = {
		{ "flush", reads || shape->has_filter },
		{ "clear_column", shape->key_words && shape->input_count > 1 },
		{ "evict", shape->key_words },
		{ "find_root", needs_root_level(shape) },
		{ "on_hit0", hits > 0 },
		{ "on_hit1", hits > 1 },
		{ "on_hit2", hits > 2 },
		{ "on_hit3", hits > 3 },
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
	};
	struct bpf_program *program;
	size_t count = 0;

	bpf_object__for_each_program(program, object)
	{
		enum program_id id = 0;

		while (strcmp(needs[id].name, bpf_program__name(program)) != 0)
			id++;
		bpf_program__set_autoload(program, needs[id].needed);
		if (needs[id].needed)
			chosen[count++] = id;
	}
	return count;
}

static int size_maps(struct bpf_object *object, const struct keyed_layout *layout, __u32 cells)
{
	const struct shape *shape = &layout->shape;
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
	struct bpf_map *rows = bpf_object__find_map_by_name(object, "rows");

	for (size_t i = 0; i < ARRAY_LEN(sizes); i++)
		if (!sizes[i].needed || sizes[i].entries)
			bpf_map__set_max_entries(
				bpf_object__find_map_by_name(object, sizes[i].name),
				sizes[i].needed ? sizes[i].entries : 1);
	bpf_map__set_key_size(rows, MAX(shape->key_words, 1) * 8);
	bpf_map__set_value_size(rows, (shape->column_count + 1) * 8);
	return bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"), shape,
					  sizeof(*shape));
}

/* The loader's descriptors of the programs follow those of the maps. */
struct loader_context {
	struct bpf_loader_ctx header;
	struct bpf_map_desc maps[MAX_MAPS + PROGRAM_COUNT];
};

/* Returns a negative errno. The verifier gives EAGAIN if a signal is pending. */
static int run_loader(const struct gen_loader_opts *loader, struct loader_context *context)
{
	struct bpf_load_and_run_opts run = { &context->header, loader->data,	 loader->insns,
					     loader->data_sz,  loader->insns_sz, NULL };
	int result = -EAGAIN;

	for (int tries = 0; result == -EAGAIN && tries < 5; tries++)
		result = bpf_load_and_run(&run);
	return result;
}

static int run_and_explain(const struct gen_loader_opts *loader, struct loader_context *context)
{
	const int result = run_loader(loader, context);
	char *log = result < 0 && log_is_debugging() ? calloc(1, LOG_BYTES) : NULL;

	if (!log)
		return result;
	context->header =
		(struct bpf_loader_ctx){ sizeof(*context), .log_level = 1, .log_size = LOG_BYTES,
					 .log_buf = (uintptr_t)log };
	const int again = run_loader(loader, context);
	log_lines(log);
	free(log);
	return again < 0 ? result : 0;
}

/*
 * libbpf makes a loader program, as for a light skeleton, so that the kernel does the CO-RE
 * relocations. libbpf itself would need two copies of the kernel's BTF, which has megabytes.
 */
static int load(struct programs *programs, struct bpf_object *object,
		const struct keyed_layout *layout, int hits)
{
	struct gen_loader_opts loader = { .sz = sizeof(loader) };
	struct loader_context context = { .header.sz = sizeof(context) };
	enum program_id chosen[PROGRAM_COUNT];
	const size_t count = choose_programs(object, layout, hits, chosen);
	const struct bpf_map_desc *made = context.maps;
	struct bpf_map *map;

	if (size_maps(object, layout, (__u32)programs->cell_count) < 0 ||
	    bpf_object__gen_loader(object, &loader) < 0 || bpf_object__load(object) < 0 ||
	    (errno = -run_and_explain(&loader, &context)))
		return -1;
	bpf_object__for_each_map(map, object)
	{
		enum map_id id = 0;

		while (id < MAP_COUNT && strcmp(map_names[id], bpf_map__name(map)) != 0)
			id++;
		if (id < MAP_COUNT)
			programs->maps[id] = made->map_fd;
		else
			close(made->map_fd);
		made++;
	}
	for (size_t i = 0; i < count; i++)
		memcpy(&programs->code[chosen[i]], (const struct bpf_prog_desc *)made + i,
		       sizeof(int));
	return 0;
}

static void *map_memory(int map, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static int map_totals(struct programs *programs, struct error *err)
{
	if (!(programs->globals =
		      map_memory(programs->maps[MAP_GLOBALS], sizeof(struct globals))) ||
	    !(programs->cells = map_memory(programs->maps[MAP_CELLS],
					   programs->cell_count * sizeof(struct cell))))
		return fail_errno(err, "cannot map the totals of the BPF programs");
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
	const int link =
		bpf_link_create(programs->code[PROGRAM_FIRST_HIT + hit_program_of(layout, input)],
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
	for (enum program_id id = PROGRAM_FIRST_TRACING; id < PROGRAM_COUNT; id++)
		if (programs->code[id] >= 0 &&
		    keep_link(programs, bpf_raw_tracepoint_open(NULL, programs->code[id]), err) < 0)
			return -1;
	for (unsigned i = 0; i < layout->shape.input_count; i++)
		if (layout->shape.inputs[i].mode == INPUT_HITS &&
		    keep_link(programs, attach_hit_program(programs, layout, i), err) < 0)
			return -1;
	return 0;
}

void programs_init(struct programs *programs)
{
	memset(programs->maps, -1, sizeof(programs->maps));
	memset(programs->code, -1, sizeof(programs->code));
}

int programs_load(struct programs *programs, const struct keyed_layout *layout, struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	/* libbpf caches what it finds out about the machine, without a lock. */
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	const struct bpf_object_open_opts options = { .sz = sizeof(options),
						      .object_name = "pmcfs" };
	const int hits = count_hit_programs(layout, err);

	pthread_once(&once, start_libbpf);
	GUARD(&lock);
	if (hits < 0 || check_kernel(err) < 0)
		return -1;
	if ((programs->cpu_count = libbpf_num_possible_cpus()) < 0)
		return fail_errno(err, "cannot count the possible CPUs");
	programs->cell_count = (size_t)programs->cpu_count * MAX(layout->shape.input_count, 1);
	struct bpf_object *object = bpf_object__open_mem(keyed_object, keyed_object_size, &options);
	if (!object)
		return refuse("open", err);
	const int result =
		load(programs, object, layout, hits) < 0 ? refuse_load(&layout->shape, err) : 0;
	bpf_object__close(object);
	if (result < 0 || map_totals(programs, err) < 0)
		return -1;
	if (needs_root_level(&layout->shape) &&
	    program_run_on(programs->code[PROGRAM_FIND_ROOT], NO_CPU, 0) != 1)
		return fail(
			err, EOPNOTSUPP,
			"pmcfs runs outside the cgroups that are mounted; mount cgroup v2 again");
	return attach(programs, layout, err);
}

_Static_assert(sizeof(struct shape) == 4744 && sizeof(struct cell) == 192 &&
		       sizeof(struct globals) == 3584 && sizeof(struct cgroup_name) == 1296 &&
		       MAP_COUNT == 8 && PROGRAM_COUNT == 20,
	       "the maps have changed: raise MAPS_VERSION");

static void transfer_all(struct state_io *io, int *fds, size_t count)
{
	for (size_t i = 0; i < count; i++)
		state_fd(io, &fds[i]);
}

/* The entries of `events` last as long as the open file that added them, which is inherited. */
void programs_transfer(struct state_io *io, struct programs *programs)
{
	struct error err;

	if (state_number(io, MAPS_VERSION) != MAPS_VERSION &&
	    fail(&err, EPROTO,
		 "it cannot read the running BPF programs' maps; first clear the banks that have "
		 "by, sum or a wait"))
		state_refuse(&err);
	STATE(io, programs->cpu_count, programs->cell_count, programs->link_count);
	transfer_all(io, programs->maps, MAP_COUNT);
	transfer_all(io, programs->code, PROGRAM_COUNT);
	transfer_all(io, programs->links, MIN(programs->link_count, ARRAY_LEN(programs->links)));
	if (io->loading && map_totals(programs, &err) < 0)
		state_refuse(&err);
}

static void close_all(const int *fds, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (fds[i] >= 0)
			close(fds[i]);
}

void programs_unload(struct programs *programs)
{
	close_all(programs->links, programs->link_count);
	if (programs->globals)
		munmap((void *)programs->globals, sizeof(struct globals));
	if (programs->cells)
		munmap((void *)programs->cells, programs->cell_count * sizeof(struct cell));
	close_all(programs->code, PROGRAM_COUNT);
	close_all(programs->maps, MAP_COUNT);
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
	uint64_t missed = 0;

	for (enum program_id id = PROGRAM_FIRST_HIT; id < PROGRAM_COUNT; id++) {
		struct bpf_prog_info info = { 0 };
		__u32 size = sizeof(info);

		if (programs->code[id] >= 0 &&
		    bpf_obj_get_info_by_fd(programs->code[id], &info, &size) == 0)
			missed += info.recursion_misses;
	}
	return missed;
}
