/* Linked into the daemon with --wrap, so that any one of these calls can be made to fail. */
#include "pmc/base/syscall.h"
#include "test/faults/fault.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

static struct faults *faults;

__attribute__((constructor)) static void attach(void)
{
	faults = faults_map();
}

static bool should_fail(enum fault_kind kind)
{
	/* A parser starts before attach(). */
	if (!faults || kind == FAULT_KINDS || faults->countdown[kind] <= 0 ||
	    --faults->countdown[kind] != 0)
		return false;
	errno = ENOMEM;
	return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
#define WRAP(kind, type, name, failure, parameters, arguments)                                     \
	type __real_##name parameters;                                                             \
	type __wrap_##name parameters;                                                             \
	type __wrap_##name parameters                                                              \
	{                                                                                          \
		return should_fail(kind) ? failure : __real_##name arguments;                      \
	}

WRAP(FAULT_ALLOCATION, void *, malloc, NULL, (size_t size), (size))
WRAP(FAULT_ALLOCATION, void *, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(FAULT_ALLOCATION, void *, realloc, NULL, (void *old, size_t size), (old, size))
WRAP(FAULT_ALLOCATION, void *, reallocarray, NULL, (void *old, size_t count, size_t size),
     (old, count, size))
WRAP(FAULT_ALLOCATION, char *, strdup, NULL, (const char *string), (string))
WRAP(FAULT_ALLOCATION, char *, strndup, NULL, (const char *string, size_t size), (string, size))
WRAP(FAULT_ALLOCATION, DIR *, opendir, NULL, (const char *path), (path))
WRAP(faults && faults->spares_threads ? FAULT_KINDS : FAULT_ALLOCATION, int, pthread_create, EAGAIN,
     (pthread_t * thread, const pthread_attr_t *attr, void *(*run)(void *), void *argument),
     (thread, attr, run, argument))
WRAP(FAULT_PERF_OPEN, int, perf_open, -1,
     (const struct perf_event_attr *attr, pid_t pid, int cpu, int group, unsigned long flags),
     (attr, pid, cpu, group, flags))
/* NOLINTEND(bugprone-reserved-identifier) */
