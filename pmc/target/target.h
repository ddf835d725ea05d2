#pragma once

#include "pmc/base/caller.h"
#include "pmc/base/cpuset.h"

#include <stdatomic.h>

enum {
	MAX_CGROUP_PATH = 1024
};

enum target_kind {
	TARGET_NONE,
	TARGET_CPUS,
	TARGET_PROCESS,
	TARGET_CGROUP,
	TARGET_DEVICE, /* the device of the bank's source, such as a GPU */
};

/* What a bank measures. It does not change once made. */
struct target {
	atomic_uint references;
	enum target_kind kind;
	struct caller chooser; /* who set the target; each attach checks their rights */
	struct cpuset cpus;    /* every present CPU, unless the kind is TARGET_CPUS */
	bool all_cpus;
	int cpu_limit; /* one more than the highest present CPU */
	pid_t pid;
	int pidfd;
	char *cgroup; /* relative to the cgroup root, which is itself "." */
	struct cgroup_watch *watch;
};

/* Each returns one reference, or NULL with `err` set. They may block, so hold no lock. */
struct target *target_create(enum target_kind kind, struct error *err);
struct target *target_cpus(const char *list, const struct caller *caller, struct error *err);
struct target *target_process(const char *pid, const struct caller *caller, struct error *err);
struct target *target_cgroup(const char *path, const struct caller *caller, struct error *err);

/* Both accept NULL. */
struct target *target_ref(struct target *target);
void target_unref(struct target *target);

/* Whether counters on it are opened for each CPU. */
bool target_has_cpus(const struct target *target);
bool target_has_ended(const struct target *target);
/* Refuses a process that has exited. */
int target_check_alive(const struct target *target, struct error *err);
/* "cpus 0-3", "cpus all", "pid 7" or "cgroup PATH", with PATH unquoted; nothing for the rest. */
void target_describe(const struct target *target, struct text *out);
/* Loading gives a reference. */
void target_transfer(struct state_io *io, struct target **target);
