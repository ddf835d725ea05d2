/* The list of what `metric` and `nometric` asked for. */

#include "pmc/base/array.h"
#include "pmc/metric/expr.h"
#include "pmc/metric/metric.h"

#include <ctype.h>
#include <fnmatch.h>

static int check_definition(const struct metric_request *request, struct error *err)
{
	const char *name = request->name;
	size_t length = 0;

	while (isalnum((unsigned char)name[length]) ||
	       (name[length] && strchr("_.-", name[length])))
		length++;
	if (name[length] || !(isalpha((unsigned char)*name) || *name == '_'))
		return fail(
			err, EINVAL,
			"a metric's name is made of A-Z a-z 0-9 _ . -, and starts with a letter "
			"or _");
	if (expr_is_keyword(name) || strcasecmp(name, "duration_time") == 0 ||
	    fnmatch("ctr[0-9][0-9]", name, FNM_CASEFOLD) == 0)
		return fail(err, EINVAL,
			    "%s has another meaning in expressions; choose another name", name);
	if (strlen(request->expression) > MAX_EXPRESSION)
		return fail(err, E2BIG, "an expression is at most %d bytes", MAX_EXPRESSION);
	return 0;
}

/* The request of this name that no later nometric has touched. */
static struct metric_request *find_standing(const struct metric_requests *requests,
					    const char *name)
{
	for (size_t i = requests->count; i-- > 0;) {
		struct metric_request *request = &requests->list[i];

		if (strcasecmp(request->name, name) == 0)
			return request->drops ? NULL : request;
		if (request->drops)
			return NULL;
	}
	return NULL;
}

int metric_requests_add(struct metric_requests *requests, struct metric_request request,
			struct error *err)
{
	struct metric_request *same = request.drops ? NULL : find_standing(requests, request.name);
	const bool defines = request.expression;

	if (strlen(request.name) > MAX_METRIC_NAME)
		return fail(err, E2BIG, "a metric's name is at most %d bytes", MAX_METRIC_NAME);
	if (defines && check_definition(&request, err) < 0)
		return -1;
	if (same && !defines)
		return 0;
	if (!same && requests->count == 2 * (size_t)MAX_METRICS)
		return fail(err, E2BIG, "a bank has at most %d metrics", MAX_METRICS);
	request.name = strdup(request.name);
	request.expression = defines ? strdup(request.expression) : NULL;
	if (!request.name || (defines && !request.expression) ||
	    (!same && !ARRAY_GROW(requests->list, requests->count))) {
		free(request.name);
		free(request.expression);
		return fail_memory(err);
	}
	if (same) {
		free(same->name);
		free(same->expression);
	}
	/* The request outlives its writer's thread. */
	request.author = (struct caller){ request.author.uid, request.author.gid, .absent = true,
					  .privileged = request.author.privileged };
	*(same ? same : &requests->list[requests->count++]) = request;
	return 0;
}

void metric_requests_free(struct metric_requests *requests)
{
	for (size_t i = 0; i < requests->count; i++) {
		free(requests->list[i].name);
		free(requests->list[i].expression);
	}
	free(requests->list);
	*requests = (struct metric_requests){ 0 };
}

void metric_set_transfer(struct state_io *io, struct metric_set **pointer)
{
	if (!STATE_OBJECT(io, *pointer))
		return;
	struct metric_set *set = *pointer;
	if (io->loading)
		set->references = 1;
	STATE_ARRAY(io, set->requests.list, set->requests.count);
	for (size_t i = 0; i < set->requests.count; i++) {
		state_string(io, &set->requests.list[i].name);
		state_string(io, &set->requests.list[i].expression);
		caller_transfer(io, &set->requests.list[i].author);
	}
	STATE(io, set->next_id);
	STATE_ARRAY(io, set->metrics, set->count);
	for (size_t i = 0; i < set->count; i++) {
		STATE_CHARS(io, set->metrics[i].name);
		STATE(io, set->metrics[i].id);
	}
}
