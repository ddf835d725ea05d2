#include "fs/tree/settings.h"

#include "fs/format/amounts.h"
#include "fs/tree/users.h"
#include "pmc/base/array.h"
#include "pmc/base/log.h"
#include "pmc/base/number.h"
#include "pmc/base/quota.h"
#include "pmc/base/sysfs.h"
#include "pmc/config.h"
#include "pmc/tables/tables.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	DEFAULT_SLOTS = 16
};

#define MAX_QUOTA INT32_MAX
#define MAX_QUOTA_BYTES (UINT64_C(1) << 40)

struct settings settings = { .slot_count = DEFAULT_SLOTS };

static const char usage[] =
	"usage: pmcfs [-f] [-o OPTION[,OPTION]...] DIR\n"
	"       pmcfs --check -o config=PATH[,OPTION]...\n"
	"Serves this machine's performance counters as text files under DIR.\n"
	"\n"
	"  -f                 stay in the foreground\n"
	"  --check            report the lines of the configuration that would fail\n"
	"  -o counters=N      slots in each bank, from 1 to 100 (16)\n"
	"  -o uid=USER        the host owner, who may do what root may\n"
	"  -o gid=GROUP       a group that may read counts\n"
	"  -o config=PATH     commands to apply at mount, as the root ctl prints them;\n"
	"                     repeat it for more files, or name a directory of *.conf\n"
	"  -o keep            replace a daemon that dies or hangs, and keep the counts\n"
	"  -o quota_NAME=N    one of the quotas that info lists, for each user\n"
	"  -o events=DIR      perf's pmu-events/arch, in place of the installed tables\n"
	"  -o sysroot=DIR     look for PMUs and GPUs under DIR/sys and DIR/proc\n"
	"  -o nvml=LIBRARY    NVIDIA's management library\n"
	"  -o mmio            poll the rings of old Intel GPUs\n"
	"  -o oa-metrics=DIR  Intel's OA metric definitions\n"
	"  -o oa-replay=FILE  serve an i915-perf-recorder file as gpu0000\n"
	"  -h, --help         print this\n"
	"  -V, --version      print the version\n"
	"\n"
	"See pmcfs(8), and pmcfs(5) for the files.\n";

static struct raw_options {
	char *counters, *uid, *gid, *events, *sysroot, *nvml, *oa_metrics, *oa_replay;
	char *quotas[RESOURCE_COUNT];
	int foreground, check, keep, mmio, help, version, ignored;
	unsigned operands;
	struct error failure;
} raw;

#define FLAG(pattern, member)                                                                      \
	{                                                                                          \
		pattern, offsetof(struct raw_options, member), 1                                   \
	}

/* fuse_opt's %s would silently drop all but the last of each. */
static const struct {
	const char *prefix;
	char **value;
} single_options[] = {
	{ "counters=", &raw.counters },
	{ "uid=", &raw.uid },
	{ "gid=", &raw.gid },
	{ "events=", &raw.events },
	{ "sysroot=", &raw.sysroot },
	{ "nvml=", &raw.nvml },
	{ "oa-metrics=", &raw.oa_metrics },
	{ "oa-replay=", &raw.oa_replay },
};

static const struct fuse_opt options[] = {
	FLAG("mmio", mmio),
	FLAG("keep", keep),
	FLAG("-f", foreground),
	FLAG("--check", check),
	FLAG("-h", help),
	FLAG("--help", help),
	FLAG("-V", version),
	FLAG("--version", version),
	/* mount.fuse3 adds these, and nothing here should be a device or set-id. */
	FLAG("dev", ignored),
	FLAG("suid", ignored),
	FUSE_OPT_END,
};

/* These return what a fuse_opt_proc_t does: 0 takes the argument, and 1 leaves it to libfuse. */
static int replace(char **string, const char *value, struct error *err)
{
	free(*string);
	*string = strdup(value);
	return *string ? 0 : fail_memory(err);
}

static int add_config(const char *path, struct error *err)
{
	if (!ARRAY_GROW(settings.configs, settings.config_count))
		return fail_memory(err);
	settings.configs[settings.config_count] = NULL;
	return replace(&settings.configs[settings.config_count++], path, err);
}

static int take_single(const char *option, char **earlier, struct error *err)
{
	const char *value = strchr(option, '=') + 1;

	if (*earlier && strcmp(*earlier, value) != 0)
		log_error("-o %s replaces the earlier %.*s%s", option, (int)(value - option),
			  option, *earlier);
	return replace(earlier, value, err);
}

static int take_quota(const char *option, struct error *err)
{
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
		const char *rest = skip_prefix(option + strlen("quota_"), quotas[resource].name);

		if (rest && *rest == '=')
			return take_single(option, &raw.quotas[resource], err);
	}
	return fail(err, EINVAL,
		    "-o %.100s sets no quota; pmcfs(5) lists them, as in -o quota_banks=8", option);
}

static int take_option(const char *option, struct error *err)
{
	const char *value = skip_prefix(option, "config=");

	if (value)
		return *value ? add_config(value, err)
			      : fail(err, EINVAL, "-o config= needs a file or a directory");
	if (skip_prefix(option, "quota_"))
		return take_quota(option, err);
	for (size_t i = 0; i < ARRAY_LEN(single_options); i++)
		if (skip_prefix(option, single_options[i].prefix))
			return take_single(option, single_options[i].value, err);
	if ((skip_prefix(option, "fsname=") || skip_prefix(option, "subtype=")) &&
	    strcmp(strchr(option, '='), "=pmcfs") != 0)
		log_error("-o %s has no effect, because the mount is always named pmcfs", option);
	return 1;
}

/* mount(8) puts a source, such as "pmcfs" or "none", before the directory. */
static int take_operand(const char *operand, struct error *err)
{
	if (++raw.operands == 2 && strpbrk(settings.mountpoint, "/."))
		log_error("%s is taken for mount(8)'s source, and not used; the directory is %s",
			  settings.mountpoint, operand);
	return replace(&settings.mountpoint, operand, err);
}

static int take_argument(void *data, const char *argument, int key, struct fuse_args *rest)
{
	(void)data;
	(void)rest;
	return (key == FUSE_OPT_KEY_NONOPT ? take_operand : take_option)(argument, &raw.failure);
}

/* The daemon changes its working directory later. */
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

static int apply_quota(struct quota *quota, const char *value, struct error *err)
{
	if (strstr(quota->name, "_bytes")) {
		if (!amount_parse(value, size_units, &quota->limit) ||
		    quota->limit > MAX_QUOTA_BYTES)
			return fail(err, EINVAL,
				    "-o quota_%s takes a size up to 1024G, such as 64M",
				    quota->name);
	} else if (!number_parse(value, 10, &quota->limit) || quota->limit > MAX_QUOTA) {
		return fail(err, EINVAL, "-o quota_%s takes a number from 0 to %d", quota->name,
			    MAX_QUOTA);
	}
	return 0;
}

static void apply_devices(void)
{
	if (raw.sysroot)
		sysroot_set(raw.sysroot);
	settings.gpu = (struct gpu_options){ .mmio = raw.mmio,
					     .nvml = raw.nvml,
					     .oa_metrics = raw.oa_metrics,
					     .oa_replay = raw.oa_replay };
}

static int apply_options(struct error *err)
{
	const struct caller daemon = { .privileged = true };
	uint64_t slots = DEFAULT_SLOTS;

	if (raw.counters &&
	    (!number_parse(raw.counters, 10, &slots) || slots < 1 || slots > MAX_SLOTS))
		return fail(err, EINVAL, "-o counters takes a number from 1 to %d", MAX_SLOTS);
	quota_scale_descriptors();
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
		if (raw.quotas[resource] &&
		    apply_quota(&quotas[resource], raw.quotas[resource], err) < 0)
			return -1;
	settings.owner = settings.daemon_uid = geteuid();
	if ((raw.uid && user_resolve(raw.uid, &daemon, &settings.owner, err) < 0) ||
	    (raw.gid && group_resolve(raw.gid, &daemon, &settings.readers, err) < 0) ||
	    make_absolute(&raw.events, "events", err) < 0 ||
	    (raw.events && tables_set_directory(raw.events, err) < 0) ||
	    make_absolute(&raw.sysroot, "sysroot", err) < 0 ||
	    make_absolute(&raw.oa_metrics, "oa-metrics", err) < 0 ||
	    make_absolute(&raw.oa_replay, "oa-replay", err) < 0 ||
	    (raw.nvml && strchr(raw.nvml, '/') && make_absolute(&raw.nvml, "nvml", err) < 0))
		return -1;
	settings.slot_count = (unsigned)slots;
	settings.has_readers = raw.gid;
	settings.directory = getcwd(NULL, 0);
	settings.check = raw.check;
	settings.foreground = raw.foreground;
	settings.keep = raw.keep;
	apply_devices();
	return 0;
}

int settings_parse(struct fuse_args *args, struct error *err)
{
	error_set(&raw.failure, EINVAL, "bad arguments; see pmcfs --help");
	if (fuse_opt_parse(args, &raw, options, take_argument) < 0) {
		*err = raw.failure;
		return -1;
	}
	if (raw.help || raw.version) {
		fputs(raw.help ? usage : "pmcfs " PMCFS_VERSION "\n", stdout);
		return 1;
	}
	if (raw.check && settings.config_count == 0)
		return fail(err, EINVAL, "--check needs -o config=PATH");
	if ((raw.operands < 1 && !raw.check) || raw.operands > 2)
		return fail(err, EINVAL, "name one directory to mount on; see pmcfs --help");
	return apply_options(err);
}

void settings_transfer(struct state_io *io)
{
	char **const strings[] = { &settings.mountpoint, &settings.directory, &raw.events,
				   &raw.sysroot,	 &raw.nvml,	      &raw.oa_metrics,
				   &raw.oa_replay };
	size_t quota_count = RESOURCE_COUNT;
	struct error err;

	for (size_t i = 0; i < ARRAY_LEN(strings); i++)
		state_string(io, strings[i]);
	STATE_ARRAY(io, settings.configs, settings.config_count);
	for (size_t i = 0; i < settings.config_count; i++)
		state_string(io, &settings.configs[i]);
	STATE(io, settings.foreground, settings.keep, settings.slot_count, settings.owner,
	      settings.daemon_uid, settings.readers, settings.has_readers, raw.mmio);
	if (io->loading)
		quota_scale_descriptors();
	STATE(io, quota_count);
	for (size_t i = 0; i < quota_count && i < RESOURCE_COUNT; i++) {
		state_string(io, &raw.quotas[i]);
		if (io->loading && raw.quotas[i] &&
		    apply_quota(&quotas[i], raw.quotas[i], &err) < 0)
			state_refuse(&err);
	}
	if (!io->loading)
		return;
	if (raw.events && tables_set_directory(raw.events, &err) < 0)
		log_error("%s", err.text);
	apply_devices();
}

void settings_free(void)
{
	for (size_t i = 0; i < ARRAY_LEN(single_options); i++)
		free(*single_options[i].value);
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
		free(raw.quotas[resource]);
	for (size_t i = 0; i < settings.config_count; i++)
		free(settings.configs[i]);
	free(settings.configs);
	free(settings.directory);
	free(settings.mountpoint);
}

bool user_is_privileged(uid_t uid)
{
	return uid == 0 || uid == settings.owner || uid == settings.daemon_uid;
}
