#include "pmc/target/target.h"

#include "pmc/base/number.h"
#include "pmc/base/procfs.h"
#include "pmc/target/cgroup.h"
#include "pmc/target/cgroup_name.h"
#include "pmc/target/cgroup_watch.h"
#include "pmc/target/monitor.h"
#include "pmc/target/process.h"

#include <limits.h>
#include <strings.h>
#include <unistd.h>

typedef int target_parser(struct target *target, const char *argument, struct error *err);

struct target *target_create(enum target_kind kind, struct error *err)
{
	struct target *target = allocate(sizeof(*target), err);

	if (!target)
		return NULL;
	*target = (struct target){
		.references = 1, .kind = kind, .chooser.privileged = true, .pidfd = -1
	};
	if (cpuset_present(&target->cpus, err) < 0) {
		free(target);
		return NULL;
	}
	cpuset_for_each(cpu, &target->cpus)
		target->cpu_limit = cpu + 1;
	return target;
}

static int parse_cpus(struct target *target, const char *list, struct error *err)
{
	const struct cpuset present = target->cpus;

	if (!target->chooser.privileged)
		return fail(err, EPERM, "only root may target CPUs; use pid or cgroup");
	target->all_cpus = strcasecmp(list, "all") == 0;
	if (target->all_cpus)
		return 0;
	if (cpuset_parse(&target->cpus, list, err) < 0)
		return -1;
	if (cpuset_count(&target->cpus) == 0)
		return fail(err, EINVAL, "name at least one CPU");
	cpuset_for_each(cpu, &target->cpus)
		if (!cpuset_has(&present, cpu))
			return fail(err, EINVAL, "there is no CPU %d; info lists the CPUs", cpu);
	return 0;
}

static int find_thread(const char *word, const struct caller *caller, pid_t *thread,
		       struct error *err)
{
	uint64_t number;

	*thread = caller->thread;
	if (caller_check_seen(caller, "a pid", err) < 0)
		return -1;
	if (strcasecmp(word, "self") == 0)
		return *thread ? 0 : fail(err, ESRCH, "a configuration has no process to be self");
	const char *rest = number_scan(word, 10, &number);
	if (rest && *rest && strchr(" \t,", *rest) && strpbrk(rest, "0123456789"))
		return fail(err, EINVAL,
			    "pid takes one process, with its descendants; give their parent (pgrep "
			    "-o), their cgroup, or a bank to each");
	if (!number_parse(word, 10, &number) || number == 0 || number > INT_MAX)
		return fail(err, EINVAL, "\"%.40s\" is not a process id; give one, or self", word);
	return process_find((pid_t)number, caller, thread, err);
}

static int parse_process(struct target *target, const char *word, struct error *err)
{
	pid_t thread;

	if (find_thread(word, &target->chooser, &thread, err) < 0)
		return -1;
	char *status = status_read(thread);
	if (status) {
		target->pid = (pid_t)status_number(status, "Tgid", 10);
		free(status);
		target->pidfd = process_pin(target->pid);
	}
	if (target->pidfd < 0 && errno != ENOENT && errno != ESRCH)
		return fail_errno(err, "cannot open process %s", word);
	if (target->pidfd < 0 || process_has_exited(target->pidfd))
		return fail(err, ESRCH, "there is no process %s, or it has exited", word);
	struct error why;
	if (task_check_access(&(struct task){ target->pid, thread }, target->pidfd,
			      &target->chooser, &why) < 0)
		return fail(err, why.code, "%s%s", why.text,
			    why.code == EPERM ? "; ask root to target it" : "");
	return monitor_process(target->pidfd) < 0 ? fail_errno(err, "cannot watch process %s", word)
						  : 0;
}

static int parse_cgroup(struct target *target, const char *path, struct error *err)
{
	target->cgroup = cgroup_resolve(path, &target->chooser, err);
	target->watch = target->cgroup ? cgroup_make_watch(target, err) : NULL;
	return target->watch ? cgroup_monitor(target, err) : -1;
}

static struct target *target_parse(enum target_kind kind, target_parser *parse,
				   const char *argument, const struct caller *caller,
				   struct error *err)
{
	struct target *target = target_create(kind, err);

	if (!target)
		return NULL;
	target->chooser = *caller;
	if (parse(target, argument, err) == 0)
		return target;
	target_unref(target);
	return NULL;
}

struct target *target_cpus(const char *list, const struct caller *caller, struct error *err)
{
	return target_parse(TARGET_CPUS, parse_cpus, list, caller, err);
}

struct target *target_process(const char *pid, const struct caller *caller, struct error *err)
{
	return target_parse(TARGET_PROCESS, parse_process, pid, caller, err);
}

struct target *target_cgroup(const char *path, const struct caller *caller, struct error *err)
{
	return target_parse(TARGET_CGROUP, parse_cgroup, path, caller, err);
}

struct target *target_ref(struct target *target)
{
	if (target)
		target->references++;
	return target;
}

void target_unref(struct target *target)
{
	if (!target || --target->references > 0)
		return;
	if (target->pidfd >= 0)
		close(target->pidfd);
	cgroup_watch_destroy(target->watch);
	free(target->cgroup);
	free(target);
}

bool target_has_ended(const struct target *target)
{
	return target->kind == TARGET_PROCESS && process_has_exited(target->pidfd);
}

int target_check_alive(const struct target *target, struct error *err)
{
	if (target_has_ended(target))
		return fail(err, ESRCH, "process %d has exited; give the bank a new target first",
			    target->pid);
	return 0;
}

bool target_has_cpus(const struct target *target)
{
	return target->kind == TARGET_CPUS || target->kind == TARGET_CGROUP;
}

void target_describe(const struct target *target, struct text *out)
{
	if (target->all_cpus) {
		text_add(out, "cpus all");
	} else if (target->kind == TARGET_CPUS) {
		text_add(out, "cpus ");
		cpuset_print(&target->cpus, out);
	} else if (target->kind == TARGET_PROCESS) {
		text_printf(out, "pid %d", target->pid);
	} else if (target->kind == TARGET_CGROUP) {
		text_printf(out, "cgroup %s", target->cgroup);
	}
}

static void transfer_fields(struct state_io *io, struct target *target)
{
	struct error err;

	STATE(io, target->kind, target->all_cpus, target->cpu_limit, target->pid);
	caller_transfer(io, &target->chooser);
	state_sparse(io, &target->cpus, sizeof(target->cpus));
	state_fd(io, &target->pidfd);
	state_string(io, &target->cgroup);
	if (io->loading && target->pidfd >= 0 && monitor_process(target->pidfd) < 0 &&
	    fail_errno(&err, "cannot watch process %d", target->pid))
		state_refuse(&err);
	if (io->loading && target->cgroup &&
	    (!cgroup_root(&err) || !(target->watch = cgroup_make_watch(target, &err))))
		state_refuse(&err);
	if (target->cgroup)
		cgroup_watch_transfer(io, target->watch);
}

void target_transfer(struct state_io *io, struct target **target)
{
	if (STATE_OBJECT(io, *target))
		transfer_fields(io, *target);
	if (io->loading)
		target_ref(*target);
}
