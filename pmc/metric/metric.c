/* Builds a set: expands the requests into candidates, applies the drops, and compiles the rest. */

#include "pmc/metric/metric.h"

#include "pmc/base/array.h"
#include "pmc/event/pmu.h"
#include "pmc/event/suggest.h"

#include <stdio.h>

/* A metric that a request names. Several requests may name the same one. */
struct candidate {
	char name[MAX_METRIC_NAME + 1];
	struct definition definition;
	size_t request;
	bool is_dropped;
};

struct request_state {
	struct table_metric definition; /* if the request has an expression */
	bool is_dropped;
	bool lost_member; /* so the set must name its other members one by one */
};

struct set_builder {
	const struct metric_requests *requests;
	struct request_state *states;
	size_t current; /* the request that is being expanded */
	struct candidate *candidates;
	size_t candidate_count;
	struct metric_compiler compiler;
	struct metric_set *set;
	bool lacked_memory; /* in note_definition */
};

static const struct caller root = { .privileged = true };

static int add_candidate(struct definition definition, const char *name, void *context,
			 struct error *err)
{
	struct set_builder *builder = context;

	if (!ARRAY_GROW(builder->candidates, builder->candidate_count))
		return fail_memory(err);
	struct candidate *candidate = &builder->candidates[builder->candidate_count++];
	*candidate = (struct candidate){ .definition = definition, .request = builder->current };
	snprintf(candidate->name, sizeof(candidate->name), "%s", name);
	return 0;
}

struct suggestions {
	event_visitor *visit;
	void *context;
};

static int offer_name(struct definition definition, const char *name, void *context,
		      struct error *err)
{
	const struct suggestions *suggestions = context;
	char group[MAX_METRIC_NAME + 1];
	size_t length;

	(void)err;
	suggestions->visit(&(struct event_listing){ .name = name }, suggestions->context);
	for (const char *at = definition.metric->groups; *at; at += length + (at[length] == ';')) {
		length = strcspn(at, ";");
		snprintf(group, sizeof(group), "%.*s", (int)length, at);
		suggestions->visit(&(struct event_listing){ .name = group }, suggestions->context);
	}
	return 0;
}

static void offer_names(event_visitor *visit, void *context, void *catalogue)
{
	catalogue_visit(catalogue, NULL, offer_name, &(struct suggestions){ visit, context },
			&(struct error){ 0 });
}

static int add_remedy(struct error *err)
{
	const char *remedy = pmus_have_hardware() ? tables_remedy() : NULL;

	suggest_remedy(err, strchr(err->text, '\0')[-1] == '?' ? " " : "; ");
	suggest_remedy(err, "metricdesc lists those that work here");
	if (remedy) {
		suggest_remedy(err, ", and for perf's metrics, ");
		suggest_remedy(err, remedy);
	}
	return -1;
}

static int ignore_definition(struct definition definition, const char *name, void *context,
			     struct error *err)
{
	(void)definition, (void)name, (void)context, (void)err;
	return 0;
}

static int fail_unknown(struct set_builder *builder, const char *name, struct error *err)
{
	if (catalogue_visit(&(struct metric_catalogue){ 0 }, name, ignore_definition, NULL, err) >
	    0)
		return fail(err, EINVAL, "%.100s is for a type of core that this bank's CPUs lack",
			    name);
	error_set(err, EINVAL, "unknown metric or group \"%.100s\"", name);
	struct error with_names = *err;
	if (suggest_among(name, offer_names, &builder->compiler.catalogue, &with_names))
		*err = with_names;
	return add_remedy(err);
}

static bool has_name(const struct candidate *candidate, const char *name)
{
	return strcasecmp(candidate->name, name) == 0 ||
	       strcasecmp(candidate->definition.metric->name, name) == 0;
}

/* A group that was asked for goes alone, and leaves the members that were also asked for. */
static int drop(struct set_builder *builder, const char *name, bool takes_groups, struct error *err)
{
	bool was_asked = false, found = false;

	for (size_t i = 0; i < builder->current; i++) {
		const struct metric_request *request = &builder->requests->list[i];

		if (!request->drops && !builder->states[i].is_dropped &&
		    strcasecmp(request->name, name) == 0)
			was_asked = builder->states[i].is_dropped = true;
	}
	for (size_t i = 0; i < builder->candidate_count; i++) {
		struct candidate *candidate = &builder->candidates[i];
		struct request_state *state = &builder->states[candidate->request];

		if (!candidate->is_dropped &&
		    (state->is_dropped || has_name(candidate, name) ||
		     (takes_groups && !was_asked &&
		      metric_is_in_group(candidate->definition.metric, name))))
			found = candidate->is_dropped = state->lost_member = true;
	}
	return found || was_asked
		       ? 0
		       : fail(err, EINVAL,
			      "this bank has no metric \"%.100s\"; ls metric lists them", name);
}

static int expand(struct set_builder *builder, struct error *err)
{
	const struct metric_request *request = &builder->requests->list[builder->current];
	struct table_metric *own = &builder->states[builder->current].definition;

	if (request->drops)
		return drop(builder, request->name, true, err);
	if (request->expression) {
		drop(builder, request->name, false, &(struct error){ 0 });
		*own = (struct table_metric){
			request->name, "", request->expression, "", "", "", "", ""
		};
		return add_candidate((struct definition){ own, ORIGIN_USER }, request->name,
				     builder, err);
	}
	if (builder->compiler.scope->target->kind == TARGET_DEVICE)
		return fail(err, EOPNOTSUPP, "a GPU has only the metrics that you define, with =");
	const int count = catalogue_visit(&builder->compiler.catalogue, request->name,
					  add_candidate, builder, err);
	return count == 0 ? fail_unknown(builder, request->name, err) : count;
}

/* A request that is dropped later need not work any more. */
static bool is_dropped_later(const struct metric_requests *requests, size_t index)
{
	for (size_t i = index + 1; !requests->list[index].drops && i < requests->count; i++)
		if (requests->list[i].drops &&
		    strcasecmp(requests->list[i].name, requests->list[index].name) == 0)
			return true;
	return false;
}

static const struct table_metric *find_definition(const struct metric_scope *scope,
						  const char *name, const struct caller **author)
{
	const struct set_builder *builder = scope->context;

	for (size_t i = 0; i < builder->requests->count; i++) {
		const struct metric_request *request = &builder->requests->list[i];

		if (request->expression && !builder->states[i].is_dropped &&
		    strcasecmp(request->name, name) == 0) {
			*author = &request->author;
			return &builder->states[i].definition;
		}
	}
	return NULL;
}

static void note_definition(const struct metric_scope *scope, const struct table_metric *definition)
{
	struct set_builder *builder = scope->context;
	const struct request_state *state =
		CONTAINER_OF(definition, const struct request_state, definition);

	builder->lacked_memory |=
		metric_requests_add(&builder->set->requests,
				    builder->requests->list[state - builder->states],
				    &(struct error){ 0 }) < 0;
}

static int find_inputs(const struct program *program, struct metric *metric, struct error *err)
{
	bool *reached = allocate((size_t)metric->node + 1, err);
	bool listed[MAX_METRIC_SYMBOLS] = { false };
	int result = reached ? 0 : -1;

	if (reached)
		program_reach(program, metric->node, reached);
	for (int i = 0; result == 0 && i <= metric->node; i++) {
		const int input = program->nodes[i].operands[0];

		if (!reached[i] || program->nodes[i].operation != OP_INPUT || listed[input])
			continue;
		listed[input] = true;
		if (ARRAY_GROW(metric->inputs, metric->input_count))
			metric->inputs[metric->input_count++] = (unsigned)input;
		else
			result = fail_memory(err);
	}
	free(reached);
	return result;
}

static int add_metric(struct set_builder *builder, struct definition definition, const char *name,
		      int node, struct error *err)
{
	struct metric_set *set = builder->set;

	if (!ARRAY_GROW(set->metrics, set->count_with_parents))
		return fail_memory(err);
	struct metric *metric = &set->metrics[set->count_with_parents++];
	*metric = (struct metric){
		.definition = definition, .node = node, .threshold = -1, .parent = -1
	};
	snprintf(metric->name, sizeof(metric->name), "%s", name);
	metric->unit = scale_unit_split(definition.metric->scale_unit, &metric->scale);
	if (definition.origin == ORIGIN_USER)
		metric->definition.metric = NULL;
	if (node < 0)
		return 0;
	return find_inputs(&builder->compiler.program, metric, err) < 0
		       ? -1
		       : compile_threshold(&builder->compiler, definition, &metric->threshold, err);
}

static int compile_candidate(struct set_builder *builder, const struct candidate *candidate,
			     struct error *err)
{
	const struct caller *author = &builder->requests->list[candidate->request].author;
	const struct metric_scope *scope = builder->compiler.scope;
	struct metric_set *set = builder->set;

	if (metric_set_find(set, candidate->name) ||
	    (candidate->definition.origin != ORIGIN_USER &&
	     find_definition(scope, candidate->name, &(const struct caller *){ NULL })))
		return 0;
	if (set->count == MAX_METRICS)
		return fail(err, E2BIG, "a bank has at most %d metrics", MAX_METRICS);
	const int node = compile_metric(&builder->compiler, candidate->definition, author, err);
	if (node < 0 || add_metric(builder, candidate->definition, candidate->name, node, err) < 0)
		return -1;
	set->count++;
	return 0;
}

static int keep_member(struct set_builder *builder, const struct candidate *candidate,
		       struct error *err)
{
	const char *core_type = definition_core_type(candidate->definition);
	char name[2 * MAX_METRIC_NAME];
	struct metric_request request = builder->requests->list[candidate->request];

	/* The plain name would bring back the other type of core. */
	snprintf(name, sizeof(name), "%s%s%s", candidate->name,
		 *core_type && !strstr(candidate->name, core_type) ? "." : "",
		 strstr(candidate->name, core_type) ? "" : core_type);
	request.name = name;
	return metric_requests_add(&builder->set->requests, request, err);
}

/* A group is refused only if none of its members can work. */
static int compile_request(struct set_builder *builder, size_t index, struct error *err)
{
	const struct metric_request *request = &builder->requests->list[index];
	const struct request_state *state = &builder->states[index];
	struct error first = { 0 };
	bool works = false;

	for (size_t i = 0; i < builder->candidate_count; i++) {
		const struct candidate *candidate = &builder->candidates[i];

		if (candidate->request != index || candidate->is_dropped)
			continue;
		if (compile_candidate(builder, candidate, err) == 0) {
			works = true;
			if (state->lost_member && keep_member(builder, candidate, err) < 0)
				return -1;
			continue;
		}
		if (is_shortage(err->code) || err->code == E2BIG)
			return -1;
		if (!first.code)
			error_set(&first, err->code, "%.127s: %.260s", candidate->name, err->text);
		if (!state->lost_member)
			text_printf(&builder->set->left_out, "# %s is left out: %s\n",
				    candidate->name, err->text);
	}
	if (state->lost_member)
		return 0;
	if (!works) {
		*err = first;
		return first.code == EOPNOTSUPP && !request->expression ? add_remedy(err) : -1;
	}
	return request->expression ? 0
				   : metric_requests_add(&builder->set->requests, *request, err);
}

/* A parent that was not asked for adds no event, and has a value if its events are there anyway. */
static int add_parents(struct set_builder *builder, struct error *err)
{
	struct metric_set *set = builder->set;
	struct definition parent;

	for (size_t i = 0; i < set->count_with_parents; i++) {
		const struct definition child = set->metrics[i].definition;
		size_t found = 0;

		if (!child.metric ||
		    !catalogue_parent(&builder->compiler.catalogue, child, &parent))
			continue;
		while (found < set->count_with_parents &&
		       set->metrics[found].definition.metric != parent.metric)
			found++;
		if (found == set->count_with_parents) {
			const int node = compile_metric(&builder->compiler, parent, &root, err);

			if ((node < 0 && is_shortage(err->code)) ||
			    add_metric(builder, parent, parent.metric->name, node, err) < 0)
				return -1;
		}
		/* A broken table may have a circle of parents. */
		int above = (int)found;
		while (above >= 0 && above != (int)i)
			above = set->metrics[above].parent;
		set->metrics[i].parent = above < 0 ? (int)found : -1;
	}
	return 0;
}

static void assign_ids(struct metric_set *set, const struct metric_set *earlier)
{
	bool taken[MAX_METRICS] = { false };

	set->next_id = earlier ? earlier->next_id : 1;
	for (size_t i = 0; i < set->count; i++) {
		const struct metric *same = metric_set_find(earlier, set->metrics[i].name);

		if (same && strcmp(same->name, set->metrics[i].name) == 0)
			taken[(set->metrics[i].id = same->id) % MAX_METRICS] = true;
	}
	for (size_t i = 0; i < set->count; i++) {
		if (set->metrics[i].id)
			continue;
		while (taken[set->next_id % MAX_METRICS])
			set->next_id++;
		set->metrics[i].id = set->next_id++ % (1U << METRIC_ID_BITS);
		taken[set->metrics[i].id % MAX_METRICS] = true;
	}
}

static int build(struct set_builder *builder, struct error *err)
{
	const struct metric_requests *requests = builder->requests;

	for (; builder->current < requests->count; builder->current++)
		if (expand(builder, err) < 0 &&
		    (is_shortage(err->code) || !is_dropped_later(requests, builder->current)))
			return -1;
	for (size_t i = 0; i < requests->count; i++)
		if (!requests->list[i].drops && !builder->states[i].is_dropped &&
		    compile_request(builder, i, err) < 0)
			return -1;
	if (add_parents(builder, err) < 0)
		return -1;
	return builder->lacked_memory || builder->set->left_out.failed ? fail_memory(err) : 0;
}

/* Moves the program to the set, and frees the builder. */
static struct metric_set *finish(struct set_builder *builder, int result)
{
	struct metric_set *set = builder->set;

	set->references = 1;
	set->program = builder->compiler.program;
	set->inputs = builder->compiler.inputs;
	set->input_count = builder->compiler.input_count;
	builder->compiler.program = (struct program){ 0 };
	builder->compiler.inputs = NULL;
	builder->compiler.input_count = 0;
	compiler_free(&builder->compiler);
	free(builder->states);
	free(builder->candidates);
	if (result == 0)
		return set;
	metric_set_unref(set);
	return NULL;
}

struct metric_set *metric_set_create(const struct metric_requests *requests,
				     struct metric_scope *scope, const struct metric_set *earlier,
				     struct error *err)
{
	struct set_builder builder = { requests, .compiler = COMPILER_FOR(scope),
				       .set = allocate(sizeof(*builder.set), err) };

	if (!builder.set)
		return NULL;
	scope->find_definition = find_definition;
	scope->note_definition = note_definition;
	scope->context = &builder;
	builder.states = allocate((requests->count + 1) * sizeof(*builder.states), err);
	struct metric_set *set = finish(&builder, builder.states ? build(&builder, err) : -1);
	scope->context = NULL;
	if (set)
		assign_ids(set, earlier);
	return set;
}

static int add_derived(struct set_builder *builder, bool has_hardware, struct error *err)
{
	for (const struct builtin *row = builtins; row < builtins + builtin_count; row++) {
		const struct definition definition = { &row->metric, ORIGIN_BUILTIN };

		if (!*row->metric.description || !(has_hardware || row->flags & BUILTIN_SOFTWARE) ||
		    (row > builtins && strcmp(row[-1].metric.name, row->metric.name) == 0))
			continue;
		const int node = compile_metric(&builder->compiler, definition, &root, err);
		if (node < 0 ? is_shortage(err->code)
			     : add_metric(builder, definition, row->metric.name, node, err) < 0)
			return -1;
	}
	builder->set->count = builder->set->count_with_parents;
	return add_parents(builder, err);
}

struct metric_set *metric_set_derive(const struct metric_scope *scope, bool has_hardware,
				     struct error *err)
{
	struct set_builder builder = { .compiler = COMPILER_FOR(scope),
				       .set = allocate(sizeof(*builder.set), err) };

	return builder.set ? finish(&builder, add_derived(&builder, has_hardware, err)) : NULL;
}

struct metric_set *metric_set_ref(struct metric_set *set)
{
	if (set)
		set->references++;
	return set;
}

void metric_set_unref(struct metric_set *set)
{
	if (!set || --set->references > 0)
		return;
	for (size_t i = 0; i < set->count_with_parents; i++)
		free(set->metrics[i].inputs);
	for (size_t i = 0; i < set->input_count; i++)
		event_unref(set->inputs[i].event);
	metric_requests_free(&set->requests);
	text_free(&set->left_out);
	free(set->metrics);
	free(set->inputs);
	free(set->program.nodes);
	free(set);
}

const struct metric *metric_set_find(const struct metric_set *set, const char *name)
{
	for (size_t i = 0; set && i < set->count; i++)
		if (strcasecmp(set->metrics[i].name, name) == 0)
			return &set->metrics[i];
	return NULL;
}

const struct metric *metric_set_find_id(const struct metric_set *set, unsigned id)
{
	for (size_t i = 0; set && i < set->count; i++)
		if (set->metrics[i].id == id)
			return &set->metrics[i];
	return NULL;
}

struct metric_lister {
	struct metric_compiler compiler;
	definition_visitor *visit;
	void *context;
};

static int visit_if_working(struct definition definition, const char *name, void *context,
			    struct error *err)
{
	struct metric_lister *lister = context;

	/* A table may be larger than one program can be. */
	if (lister->compiler.program.count > MAX_METRIC_NODES / 2 ||
	    lister->compiler.symbol_count > MAX_METRIC_SYMBOLS / 2) {
		const struct metric_catalogue catalogue = lister->compiler.catalogue;

		compiler_free(&lister->compiler);
		lister->compiler = COMPILER_FOR(lister->compiler.scope);
		lister->compiler.catalogue = catalogue;
	}
	if (compile_metric(&lister->compiler, definition, &root, err) < 0)
		return is_shortage(err->code) ? -1 : 0;
	return lister->visit(definition, name, lister->context, err);
}

int metrics_list(struct source *source, definition_visitor *visit, void *context, struct error *err)
{
	const struct metric_scope scope = { .source = source };
	struct metric_lister lister = { COMPILER_FOR(&scope), visit, context };
	const int result =
		catalogue_visit(&lister.compiler.catalogue, NULL, visit_if_working, &lister, err);

	compiler_free(&lister.compiler);
	return result < 0 ? -1 : 0;
}
