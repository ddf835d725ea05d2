#include "fs/settings.h"

#include "fs/users.h"
#include "pmc/base/array.h"
#include "pmc/base/number.h"
#include "pmc/base/sysfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	DEFAULT_SLOTS = 16
};

struct settings settings = { .slot_count = DEFAULT_SLOTS };

static const char usage[] =
	"usage: pmcfs [-f] [-o OPTION[,OPTION]...] DIR\n"
	"Serves this machine's performance counters as text files under DIR.\n"
	"\n"
	"  -f                 stay in the foreground\n"
	"  -o counters=N      slots in each bank, from 1 to 100 (16)\n"
	"  -o uid=USER        the host owner, who may do what root may\n"
	"  -o gid=GROUP       a group that may read counts\n"
	"  -o config=FILE     commands to apply at mount, as the root ctl prints them\n"
	"  -o sysroot=DIR     look for PMUs and GPUs under DIR/sys and DIR/proc\n"
	"  -o nvml=LIBRARY    NVIDIA's management library\n"
	"  -o mmio            poll the rings of old Intel GPUs\n"
	"  -o oa-metrics=DIR  Intel's OA metric definitions\n"
	"  -o oa-replay=FILE  serve an i915-perf-recorder file as gpu0000\n"
	"  -h, --help         print this\n"
	"  -V, --version      print the version\n"
	"\n"
	"See pmcfs(8), and pmcfs(5) for the files.\n";

static struct words {
	char *counters, *uid, *gid, *config, *sysroot, *nvml, *oa_metrics, *oa_replay;
	int foreground, mmio, help, version, ignored;
	unsigned operands;
} words;

#define WORD(pattern, member)                                                                      \
	{                                                                                          \
		pattern, offsetof(struct words, member), 1                                         \
	}

static const struct fuse_opt options[] = {
	WORD("counters=%s", counters),
	WORD("uid=%s", uid),
	WORD("gid=%s", gid),
	WORD("config=%s", config),
	WORD("sysroot=%s", sysroot),
	WORD("nvml=%s", nvml),
	WORD("oa-metrics=%s", oa_metrics),
	WORD("oa-replay=%s", oa_replay),
	WORD("mmio", mmio),
	WORD("-f", foreground),
	WORD("-h", help),
	WORD("--help", help),
	WORD("-V", version),
	WORD("--version", version),
	/* mount.fuse3 adds these, and nothing here should be a device or set-id. */
	WORD("dev", ignored),
	WORD("suid", ignored),
	FUSE_OPT_END,
};

/* mount(8) puts a source before the directory, so the last operand wins. */
static int take_operand(void *data, const char *argument, int key, struct fuse_args *rest)
{
	(void)data;
	(void)rest;
	if (key != FUSE_OPT_KEY_NONOPT)
		return 1;
	words.operands++;
	free(settings.mountpoint);
	settings.mountpoint = strdup(argument);
	return settings.mountpoint ? 0 : -1;
}

/* The daemon leaves its working directory. */
static int make_absolute(char **path, const char *option, struct error *err)
{
	if (!*path)
		return 0;
	char *absolute = realpath(*path, NULL);
	if (!absolute)
		return fail_errno(err, "-o %s=%s", option, *path);
	free(*path);
	*path = absolute;
	return 0;
}

static int take_words(struct error *err)
{
	uint64_t slots = DEFAULT_SLOTS;

	if (words.counters &&
	    (!number_parse(words.counters, 10, &slots) || slots < 1 || slots > MAX_SLOTS))
		return fail(err, EINVAL, "-o counters takes a number from 1 to %d", MAX_SLOTS);
	settings.owner = settings.daemon_uid = geteuid();
	if ((words.uid && user_parse(words.uid, &settings.owner, err) < 0) ||
	    (words.gid && group_parse(words.gid, &settings.readers, err) < 0) ||
	    make_absolute(&words.sysroot, "sysroot", err) < 0 ||
	    make_absolute(&words.oa_metrics, "oa-metrics", err) < 0 ||
	    make_absolute(&words.oa_replay, "oa-replay", err) < 0 ||
	    (words.nvml && strchr(words.nvml, '/') && make_absolute(&words.nvml, "nvml", err) < 0))
		return -1;
	if (words.sysroot)
		sysroot_set(words.sysroot);
	settings.slot_count = (unsigned)slots;
	settings.has_readers = words.gid;
	settings.foreground = words.foreground;
	settings.config = words.config;
	settings.gpu = (struct gpu_options){ .mmio = words.mmio,
					     .nvml = words.nvml,
					     .oa_metrics = words.oa_metrics,
					     .oa_replay = words.oa_replay };
	return 0;
}

int settings_parse(struct fuse_args *args, struct error *err)
{
	if (fuse_opt_parse(args, &words, options, take_operand) < 0)
		return fail(err, EINVAL, "bad arguments; see pmcfs --help");
	if (words.help || words.version) {
		fputs(words.help ? usage : "pmcfs " PMCFS_VERSION "\n", stdout);
		return 1;
	}
	if (words.operands < 1 || words.operands > 2)
		return fail(err, EINVAL, "name one directory to mount on; see pmcfs --help");
	return take_words(err);
}

void settings_free(void)
{
	char *const strings[] = { settings.mountpoint, words.counters,	 words.uid,
				  words.gid,	       words.config,	 words.sysroot,
				  words.nvml,	       words.oa_metrics, words.oa_replay };

	for (size_t i = 0; i < ARRAY_LEN(strings); i++)
		free(strings[i]);
}

bool user_is_privileged(uid_t uid)
{
	return uid == 0 || uid == settings.owner || uid == settings.daemon_uid;
}
