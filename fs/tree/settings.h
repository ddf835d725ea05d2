#pragma once

#include "gpu/card/options.h"
#include "pmc/base/state.h"

#include <fuse_opt.h>
#include <sys/types.h>

/* What the command line asked for. It is filled in before any thread starts. */
struct settings {
	char *mountpoint;
	char **configs; /* files and directories, in the order given */
	size_t config_count;
	char *directory; /* the working directory at the start, or NULL */
	bool foreground, check, keep;
	unsigned slot_count;
	uid_t owner, daemon_uid;
	gid_t readers; /* the group that may read counts, if `has_readers` */
	bool has_readers;
	struct gpu_options gpu;
};

extern struct settings settings;

/* Leaves libfuse's own options in `args`. Returns 1 after --help or --version. */
int settings_parse(struct fuse_args *args, struct error *err);
/* A successor parses nothing, since the paths and names that were given may have changed. */
void settings_transfer(struct state_io *io);
void settings_free(void);

/* Root, the host owner, or the user who runs the daemon. */
bool user_is_privileged(uid_t uid);
