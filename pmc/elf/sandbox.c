#include "pmc/elf/sandbox.h"

#include "pmc/base/array.h"
#include "pmc/base/caller.h"
#include "pmc/base/procfs.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/oom.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define OWN_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define OWN_ARCH AUDIT_ARCH_AARCH64
#endif

enum {
	OVERFLOW_ID = 65534
};

/* EPERM means that the daemon is not root, and EINVAL that its user namespace lacks the id. */
static bool take_id(uid_t id)
{
	return setresgid(id, id, id) == 0 && setresuid(id, id, id) == 0;
}

/* The limit on memory is each parser's, so many of them can still exhaust a cgroup or a machine. */
static void become_first_oom_victim(void)
{
	const int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	if (fd < 0)
		return;
	dprintf(fd, "%d", OOM_SCORE_ADJ_MAX);
	close(fd);
}

bool sandbox_drop_privileges(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	become_first_oom_victim();
	if (setgroups(0, NULL) < 0 && errno != EPERM)
		return false;
	/* Any process of the same uid could kill this one, and some run as 65534. */
	if (!take_id(NOBODY) && !take_id(OVERFLOW_ID) && errno != EPERM && errno != EINVAL)
		return false;
	return syscall(SYS_capset, &header, none) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0 &&
	       prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

static bool lower_limit(int resource, uint64_t value)
{
	struct rlimit limit;

	if (getrlimit((unsigned)resource, &limit) < 0)
		return false;
	limit.rlim_cur = limit.rlim_max = value < limit.rlim_cur ? value : limit.rlim_cur;
	return setrlimit((unsigned)resource, &limit) == 0;
}

static bool limit_memory(uint64_t bytes)
{
	char *status = proc_read(AT_FDCWD, "/proc/self/status", NULL);
	const uint64_t used = status ? status_number(status, "VmSize", 10) << 10 : 0;

	free(status);
	return used && lower_limit(RLIMIT_AS, used + bytes);
}

#ifdef OWN_ARCH
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW(call)                                                                                \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1),                                     \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* Other calls fail rather than kill, since libraries try some that they can do without. */
static bool filter_calls(void)
{
	struct sock_filter filter[] = {
		LOAD(arch),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCH, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		LOAD(nr),
		ALLOW(read),
		ALLOW(pread64),
		ALLOW(write),
		ALLOW(brk),
		ALLOW(mmap),
		ALLOW(mprotect),
		ALLOW(mremap),
		ALLOW(munmap),
		ALLOW(setitimer),
		ALLOW(rt_sigaction),
		ALLOW(rt_sigprocmask),
		ALLOW(rt_sigreturn),
		ALLOW(sigaltstack), /* ASan asks, at each longjmp and exit */
		ALLOW(exit_group),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};

	/* PR_GET_SECCOMP fails in a kernel that was built without it. */
	return prctl(PR_GET_SECCOMP) < 0 ||
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ ARRAY_LEN(filter), filter }) == 0;
}
#else
static bool filter_calls(void)
{
	return true;
}
#endif

bool sandbox_confine(uint64_t memory_bytes)
{
	return limit_memory(memory_bytes) && lower_limit(RLIMIT_CORE, 0) &&
	       lower_limit(RLIMIT_FSIZE, 0) && lower_limit(RLIMIT_NPROC, 0) &&
	       lower_limit(RLIMIT_NOFILE, 0) && filter_calls();
}
