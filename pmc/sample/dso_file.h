#pragma once

/* Opens a dso's file or its debug file with a user's credentials, and has a parser read it. */

#include "pmc/base/caller.h"
#include "pmc/sample/history.h"

struct dso_request {
	struct history *history;
	const struct dso *dso;
	const struct caller *reader;
	size_t budget;
	const struct binary *debug_of; /* if set, the file to find is this one's debug file */
	const struct binary *like;     /* if set, the dso's file is known by these contents */
	int interim;		       /* a handle to try first, which is then closed; or -1 */
	bool by_path;		       /* no handle is tried */
	bool for_keeper;	       /* it is in the background, and needs the unwind tables */
	struct parser *forker;	       /* as in struct parser */
};

struct dso_file {
	struct binary binary;
	/* It has had these contents since then, in CLOCK_REALTIME; NEVER if none was read. */
	uint64_t since_ns;
	bool is_public;	 /* its mode lets anybody read it */
	bool incomplete; /* an I/O error or a timeout occurred, so a retry may find more */
	bool broken;	 /* its parser crashed or hung */
	/* For dso_files_check: how many places were looked at, and a hash of the files there. */
	unsigned place_count;
	uint64_t found;
	bool by_content;
};

/*
 * Hold no lock. A file that cannot be read is none, and is reported unless it is merely absent or
 * forbidden. Only a lack of memory, descriptors or threads is a failure.
 */
int dso_file_read(struct dso_file *file, const struct dso_request *request, struct error *err);

/* An earlier dso_file_read. */
struct dso_check {
	const struct dso *dso;
	const struct binary *debug_of;
	const struct dso_file *file;
	bool has_changed;
};

/* Sets `has_changed` where the reader would now find other files. It parses none. Hold no lock. */
int dso_files_check(struct dso_check *checks, size_t count, struct history *history,
		    const struct caller *reader, struct error *err);
/* The dso's kept contents, if there are any and this user may have them. */
const struct binary *dso_kept_for(const struct dso *dso, const struct caller *reader);

typedef void file_reporter(uid_t reader, const char *action, const struct error *err);
/* Call before any thread starts. */
void dso_files_report_to(file_reporter *reporter);
void dso_file_report(uid_t reader, const char *part, const char *path, const struct error *err);
