#pragma once

/* A bank's metrics: what `metric` commands asked for, compiled for the bank's target and slots. */

#include "pmc/metric/compile.h"

enum {
	MAX_METRICS = 256,
	MAX_EXPRESSION = 3072,
	METRIC_ID_BITS = 26,
};

/* The argument of a command: a metric, a group, or a definition. */
struct metric_request {
	char *name, *expression; /* the second is NULL unless it defines the name */
	bool drops;		 /* nometric; a set keeps no such request */
	struct caller author;
};

struct metric_requests {
	struct metric_request *list;
	size_t count;
};

struct metric {
	char name[MAX_METRIC_NAME + 1];
	struct definition definition; /* its `metric` is NULL for a user's */
	unsigned id; /* stays while the bank has this name; distinct modulo MAX_METRICS */
	const char *unit;
	double scale;
	int node, threshold; /* the second may be -1 */
	int parent;	     /* in top-down, or -1 */
	unsigned *inputs;
	size_t input_count;
};

/* It does not change once the bank has given its inputs their slots. */
struct metric_set {
	atomic_uint references;
	struct metric_requests requests; /* each definition follows those that it uses */
	/* After `count` come top-down parents that were not asked for, whose `node` may be -1. */
	struct metric *metrics;
	size_t count, count_with_parents;
	struct program program;
	struct metric_input *inputs;
	size_t input_count;
	struct text left_out; /* a # line for each member of a group that cannot work, with why */
	unsigned next_id;
};

/* Copies the strings. A definition replaces an earlier one of its name. */
int metric_requests_add(struct metric_requests *requests, struct metric_request request,
			struct error *err);
void metric_requests_free(struct metric_requests *requests);

/* Metrics keep the ids that they have in `earlier`, which may be NULL. This may be slow. */
struct metric_set *metric_set_create(const struct metric_requests *requests,
				     struct metric_scope *scope, const struct metric_set *earlier,
				     struct error *err);
/* The built-in metrics that the scope's `find_count` has every event for. */
struct metric_set *metric_set_derive(const struct metric_scope *scope, bool has_hardware,
				     struct error *err);
/* Both accept NULL. */
struct metric_set *metric_set_ref(struct metric_set *set);
void metric_set_unref(struct metric_set *set);
/*
 * Only the requests and the metrics' ids. A set that is loaded cannot be evaluated, and serves as
 * the `earlier` of metric_set_create.
 */
void metric_set_transfer(struct state_io *io, struct metric_set **pointer);
/* These return NULL if there is no such metric, or no set. */
const struct metric *metric_set_find(const struct metric_set *set, const char *name);
const struct metric *metric_set_find_id(const struct metric_set *set, unsigned id);

/* Visits the metrics that can work on this machine. */
int metrics_list(struct source *source, definition_visitor *visit, void *context,
		 struct error *err);
