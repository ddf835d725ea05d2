#pragma once

/* Where each of this machine's events and metrics is, in a pmu-events/arch directory. */

#include "pmc/tables/cpuid.h"
#include "pmc/tables/tables.h"

#include <sys/stat.h>

enum {
	INDEX_BUCKETS = 4096
};

enum row_flag {
	ROW_METRIC = 1,	  /* and not an event */
	ROW_STANDARD = 2, /* only there for ArchStdEvent to name */
};

struct index_row {
	uint32_t name; /* an offset in `names` */
	uint32_t next; /* in the same bucket, counting from 1 */
	uint32_t offset, length, line;
	uint16_t file, flags;
};

/* A file or a directory that the index was made from. */
struct index_file {
	char *path;
	struct stat seen; /* zeroes if it was absent */
	uint64_t cores;	  /* as in table_event */
};

struct table_index {
	const char *directory;
	bool is_arm;
	struct text models; /* joined by commas, and empty if mapfile.csv lacks this CPU */
	struct text names;  /* in lower case */
	struct text errors; /* a NUL-terminated sentence for each file that did not load */
	struct index_file *files;
	struct index_row *rows;
	size_t file_count, row_count;
	uint32_t buckets[INDEX_BUCKETS];
};

/* Fills a zeroed index, which needs index_free even after a failure. Only a shortage fails. */
int index_build(struct table_index *index, const char *directory, struct error *err);
/* Whether none of its files has changed. */
bool index_is_current(const struct table_index *index);
/* The next row with that name and exactly those flags. `after` is NULL at first. */
const struct index_row *index_find(const struct table_index *index, const char *name,
				   unsigned flags, const struct index_row *after);
/* Replaces `text` with a row's JSON. */
int index_read(const struct table_index *index, const struct index_row *row, struct text *text,
	       struct error *err);
void index_free(struct table_index *index);
