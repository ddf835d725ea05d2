#include "pmc/metric/compile.h"

#include "pmc/base/array.h"
#include "pmc/event/pmu.h"
#include "pmc/event/suggest.h"
#include "pmc/event/trial.h"
#include "pmc/metric/expr.h"
#include "pmc/metric/literal.h"
#include "pmc/metric/operand.h"

#include <fnmatch.h>
#include <unistd.h>

/* The tables mean the TSC's frequency, but get that only for one CPU that is counted throughout. */
#define TSC_RATE " TSC / 1e9 / duration_time"
#define TSC_RATE_MEANT " #SYSTEM_TSC_FREQ / 1e9"

enum {
	UNDER_WAY = -2,
	NOT_FOUND = -3,
};

/* The node of a definition, or else of a name in the definitions of one origin and core type. */
struct compiled_symbol {
	const struct table_metric *definition;
	char *name;
	const char *core_type;
	enum symbol_kind kind;
	enum origin origin;
	int node; /* UNDER_WAY while its definition is being parsed */
};

/* The definition that is being parsed. */
struct compile_frame {
	struct expr_context expr;
	struct metric_compiler *compiler;
	struct definition definition;
	const struct caller *author;
};

/* These failures are not deferred. ELOOP is a circle, which compile_metric reports as EINVAL. */
static bool is_fatal(const struct error *err)
{
	return is_shortage(err->code) || err->code == E2BIG || err->code == ELOOP;
}

static int add_node(struct metric_compiler *compiler, enum program_operation operation,
		    size_t index, unsigned traits, struct error *err)
{
	return program_add(&compiler->program,
			   (struct program_node){ operation, { (int)index }, .traits = traits },
			   err);
}

static int add_number(struct metric_compiler *compiler, double number, unsigned traits,
		      struct error *err)
{
	return program_add(&compiler->program,
			   (struct program_node){ .traits = traits, .number = number }, err);
}

static int scale_node(struct metric_compiler *compiler, int node, double factor, struct error *err)
{
	const int number = node < 0 ? -1 : add_number(compiler, factor, 0, err);

	return number < 0 ? -1
			  : program_apply(&compiler->program, OP_MULTIPLY, node, number, 0, err);
}

/* Turns a failure into an OP_ERROR, unless it is fatal. */
static int defer_failure(struct metric_compiler *compiler, int node, struct error *err)
{
	if (node >= 0 || is_fatal(err))
		return node;
	if (!ARRAY_GROW(compiler->errors, compiler->error_count))
		return fail_memory(err);
	compiler->errors[compiler->error_count] = *err;
	return add_node(compiler, OP_ERROR, compiler->error_count++, 0, err);
}

static bool is_error(const struct metric_compiler *compiler, int node)
{
	return node >= 0 && compiler->program.nodes[node].operation == OP_ERROR;
}

static int find_symbol(const struct metric_compiler *compiler, const struct compiled_symbol *key)
{
	for (size_t i = 0; i < compiler->symbol_count; i++) {
		const struct compiled_symbol *symbol = &compiler->symbols[i];

		if (symbol->definition == key->definition &&
		    (!key->name || (symbol->kind == key->kind && symbol->origin == key->origin &&
				    strcmp(symbol->name, key->name) == 0 &&
				    strcmp(symbol->core_type, key->core_type) == 0)))
			return symbol->node;
	}
	return NOT_FOUND;
}

static int add_symbol(struct metric_compiler *compiler, struct compiled_symbol symbol,
		      struct error *err)
{
	if (compiler->symbol_count == MAX_METRIC_SYMBOLS)
		return fail(err, E2BIG, "a bank's metrics use at most %d names in all",
			    MAX_METRIC_SYMBOLS);
	if (!ARRAY_GROW(compiler->symbols, compiler->symbol_count) ||
	    (symbol.name && !(symbol.name = strdup(symbol.name))))
		return fail_memory(err);
	compiler->symbols[compiler->symbol_count] = symbol;
	return (int)compiler->symbol_count++;
}

static int add_input(struct metric_compiler *compiler, struct metric_input input, unsigned traits,
		     struct error *err)
{
	size_t i = 0;

	while (i < compiler->input_count &&
	       !(compiler->inputs[i].slot == input.slot &&
		 event_same(compiler->inputs[i].event, input.event) &&
		 (!input.event || compiler->inputs[i].event->levels == input.event->levels)))
		i++;
	if (i == compiler->input_count) {
		if (!ARRAY_GROW(compiler->inputs, compiler->input_count))
			return fail_memory(err);
		compiler->inputs[compiler->input_count++] =
			(struct metric_input){ event_ref(input.event), input.slot };
	}
	return add_node(compiler, OP_INPUT, i, traits, err);
}

/* perf has no formulas for a device, whose counts are in units such as thousandths of a degree. */
static bool is_on_device(const struct metric_scope *scope)
{
	return scope->target && scope->target->kind == TARGET_DEVICE;
}

static int add_event(const struct compile_frame *frame, struct event *event, struct error *err)
{
	struct metric_compiler *compiler = frame->compiler;
	const struct metric_scope *scope = compiler->scope;
	struct metric_input input = { event, INPUT_UNBOUND };
	unsigned traits;

	if (scope->find_count && (input.slot = scope->find_count(scope, event, err)) < 0)
		return -1;
	if (!scope->find_count && event->flags & EVENT_HARDWARE && compiler->driver_fd < 0)
		compiler->driver_fd = trial_hold_driver();
	if (operand_check(scope, event, &traits, err) < 0)
		return -1;
	const int node = add_input(compiler, input, traits, err);
	return frame->definition.origin == ORIGIN_BUILTIN || is_on_device(scope)
		       ? scale_node(compiler, node, event->scale, err)
		       : node;
}

static int compile_event(const struct compile_frame *frame, enum symbol_kind kind, const char *name,
			 struct error *err)
{
	struct metric_compiler *compiler = frame->compiler;
	const struct metric_scope *scope = compiler->scope;
	struct event *event = operand_resolve(scope, frame->definition, frame->author, name, err);
	int node = -1;

	if (kind == SYMBOL_HAS_EVENT && (event || !is_shortage(err->code)))
		node = add_number(
			compiler,
			event && (!scope->core_type || pmu_find_part(event, scope->core_type)), 0,
			err);
	else if (event && kind == SYMBOL_SOURCE_COUNT)
		node = add_number(compiler, event->part_count ? (double)event->part_count : 1, 0,
				  err);
	else if (event)
		node = add_event(frame, event, err);
	event_unref(event);
	return node;
}

static int compile_definition(struct metric_compiler *compiler, struct definition definition,
			      const struct caller *author, struct error *err);

/* Returns NOT_FOUND unless the name is that of a metric in the catalogue. */
static int compile_reference(const struct compile_frame *frame, const char *name, struct error *err)
{
	struct definition found;

	if (is_on_device(frame->compiler->scope))
		return NOT_FOUND;
	const int result =
		catalogue_lookup(&frame->compiler->catalogue, frame->definition, name, &found, err);
	if (result <= 0)
		return result < 0 ? -1 : NOT_FOUND;
	return frame->definition.origin == ORIGIN_USER
		       ? compile_metric(frame->compiler, found, frame->author, err)
		       : compile_definition(frame->compiler, found, frame->author, err);
}

/* Returns NOT_FOUND unless the name is ctrNN, or what the `name` command called a slot. */
static int compile_slot(struct metric_compiler *compiler, const char *name, struct error *err)
{
	const struct slot_config *const *slots = compiler->scope->slots;
	int found = NOT_FOUND;

	if (fnmatch("ctr[0-9][0-9]", name, FNM_CASEFOLD) == 0 &&
	    !slots[found = (name[3] - '0') * 10 + name[4] - '0'])
		return fail(err, EINVAL, "%s would not be in use; set an event in it, or nometric",
			    name);
	for (int i = 0; i < MAX_SLOTS; i++) {
		if (!slots[i] || !slots[i]->name || strcmp(slots[i]->name, name) != 0)
			continue;
		if (found >= 0)
			return fail(err, EINVAL, "both ctr%02d and ctr%02d are named %.60s", found,
				    i, name);
		found = i;
	}
	if (found < 0)
		return found;
	const int node = add_input(compiler, (struct metric_input){ NULL, found }, 0, err);
	return is_on_device(compiler->scope)
		       ? scale_node(compiler, node, slots[found]->event->scale, err)
		       : node;
}

/* An event comes before the catalogue, so that the tables are loaded only when needed. */
static int compile_users_name(const struct compile_frame *frame, const char *name,
			      struct error *err)
{
	struct metric_compiler *compiler = frame->compiler;
	const struct metric_scope *scope = compiler->scope;
	struct definition own = { .origin = ORIGIN_USER };
	const struct caller *author;
	int node = compile_slot(compiler, name, err);

	if (node != NOT_FOUND)
		return node;
	if ((own.metric = scope->find_definition(scope, name, &author)))
		return compile_definition(compiler, own, author, err);
	node = compile_event(frame, SYMBOL_VALUE, name, err);
	if (node >= 0 || is_fatal(err))
		return node;
	const struct error as_event = *err;
	if ((node = compile_reference(frame, name, err)) != NOT_FOUND)
		return node;
	*err = as_event;
	return -1;
}

static int compile_name(const struct compile_frame *frame, enum symbol_kind kind, const char *name,
			struct error *err)
{
	struct metric_compiler *compiler = frame->compiler;
	double value;

	if (kind == SYMBOL_CPUID)
		return add_number(compiler, tables_cpuid_matches(name), 0, err);
	if (kind == SYMBOL_LITERAL)
		return literal_value(name, compiler->scope->target, &value, err) < 0
			       ? -1
			       : add_number(compiler, value,
					    literal_counts_cpus(name) ? TRAIT_CPU_COUNT : 0, err);
	if (kind != SYMBOL_VALUE)
		return compile_event(frame, kind, name, err);
	if (strcasecmp(name, "duration_time") == 0)
		return add_node(compiler, OP_DURATION, 0, TRAIT_DURATION, err);
	if (frame->definition.origin == ORIGIN_USER)
		return compile_users_name(frame, name, err);
	const int node = compile_reference(frame, name, err);
	return node == NOT_FOUND ? compile_event(frame, kind, name, err) : node;
}

static int resolve(const struct expr_context *context, enum symbol_kind kind, const char *name,
		   struct error *err)
{
	const struct compile_frame *frame = CONTAINER_OF(context, const struct compile_frame, expr);
	struct compiled_symbol symbol = { .name = (char *)name,
					  definition_core_type(frame->definition),
					  kind,
					  frame->definition.origin };

	if ((symbol.node = find_symbol(frame->compiler, &symbol)) != NOT_FOUND)
		return symbol.node;
	const int node = compile_name(frame, kind, name, err);
	symbol.node = defer_failure(frame->compiler, node, err);
	/* Tables escape their dashes, so there an event that does not resolve is no name. */
	if (node < 0 && symbol.node >= 0)
		frame->compiler->program.nodes[symbol.node].is_unknown =
			err->code == EINVAL || frame->definition.origin != ORIGIN_USER;
	return symbol.node < 0 || add_symbol(frame->compiler, symbol, err) < 0 ? -1 : symbol.node;
}

static int parse(const struct compile_frame *frame, const char *expression, struct error *err)
{
	return defer_failure(frame->compiler, expr_parse(&frame->expr, expression, err), err);
}

static int parse_table_metric(const struct compile_frame *frame, struct error *err)
{
	const char *expression = frame->definition.metric->expression;
	const char *rate = strstr(expression, TSC_RATE);
	struct text meant = { 0 };

	if (!rate)
		return parse(frame, expression, err);
	text_printf(&meant, "%.*s" TSC_RATE_MEANT "%s", (int)(rate - expression), expression,
		    rate + strlen(TSC_RATE));
	const int node = meant.failed ? fail_memory(err) : parse(frame, meant.data, err);
	text_free(&meant);
	return node;
}

/* If no alternative works, the error is the first one's. */
static int parse_builtin(const struct compile_frame *frame, struct error *err)
{
	struct metric_compiler *compiler = frame->compiler;
	const struct table_metric *metric = frame->definition.metric;
	int first = -1;

	for (const struct builtin *row = CONTAINER_OF(metric, const struct builtin, metric);
	     row < builtins + builtin_count && strcmp(row->metric.name, metric->name) == 0; row++) {
		if (row->flags & BUILTIN_ROUGH && !compiler->scope->find_count)
			break;
		int node = parse(frame, row->metric.expression, err);
		if (is_error(compiler, node)) {
			const bool is_denied =
				compiler->errors[compiler->program.nodes[node].operands[0]].code !=
				EOPNOTSUPP;

			first = first < 0 || is_denied ? node : first;
			continue;
		}
		if (row->flags & BUILTIN_CORRECTION &&
		    (node = scale_node(compiler, node, 1, err)) >= 0)
			compiler->program.nodes[node].traits =
				row->flags & BUILTIN_ROUGH ? TRAIT_ROUGH : 0;
		return node;
	}
	return first;
}

static int compile_definition(struct metric_compiler *compiler, struct definition definition,
			      const struct caller *author, struct error *err)
{
	const struct compile_frame frame = {
		{ &compiler->program, resolve, false }, compiler, definition, author
	};
	const struct compiled_symbol symbol = { definition.metric, .node = UNDER_WAY };
	int node = find_symbol(compiler, &symbol);

	if (node == UNDER_WAY)
		return fail(err, ELOOP, "%.100s is defined in a circle, in terms of itself",
			    definition.metric->name);
	if (node != NOT_FOUND)
		return node;
	if (compiler->depth == MAX_METRIC_DEPTH)
		return fail(err, E2BIG, "metrics use one another at most %d deep",
			    MAX_METRIC_DEPTH);
	const int index = add_symbol(compiler, symbol, err);
	if (index < 0)
		return -1;
	compiler->depth++;
	node = definition.origin == ORIGIN_TABLE ? parse_table_metric(&frame, err)
	       : definition.origin == ORIGIN_BUILTIN
		       ? parse_builtin(&frame, err)
		       : parse(&frame, definition.metric->expression, err);
	compiler->depth--;
	if (node >= 0 && definition.origin == ORIGIN_USER && compiler->scope->note_definition)
		compiler->scope->note_definition(compiler->scope, definition.metric);
	compiler->symbols[index].node = node < 0 ? NOT_FOUND : node;
	return node;
}

/* The search for similar names is slow, so it is made only for the error that is reported. */
static void suggest_events(const struct metric_compiler *compiler, int node,
			   const struct caller *caller, struct error *err)
{
	struct source *source = compiler->scope->source;

	for (size_t i = 0; i < compiler->symbol_count; i++) {
		const struct compiled_symbol *symbol = &compiler->symbols[i];

		if (symbol->node == node && symbol->name && symbol->origin == ORIGIN_USER) {
			event_unref(source->ops->resolve(source, symbol->name, caller, err));
			suggest_remedy(err,
				       " (nor is it a slot's name, a metric or duration_time)");
			return;
		}
	}
}

int compile_metric(struct metric_compiler *compiler, struct definition definition,
		   const struct caller *caller, struct error *err)
{
	const int node = compile_definition(compiler, definition, caller, err);

	if (node < 0 && err->code == ELOOP && compiler->depth == 0)
		err->code = EINVAL;
	if (node < 0)
		return -1;
	const struct program_node *root = &compiler->program.nodes[node];
	if (root->operation == OP_ERROR) {
		*err = compiler->errors[root->operands[0]];
		if (root->is_unknown && skip_prefix(err->text, "unknown event"))
			suggest_events(compiler, node, caller, err);
		return -1;
	}
	if (root->traits & TRAIT_ROOT_ONLY && !caller->privileged)
		return fail(err, EPERM,
			    "it needs an event that only root may count, such as one that sees "
			    "both threads of a core");
	return operands_check_mix(compiler->scope, definition, root->traits, err) < 0 ? -1 : node;
}

int compile_threshold(struct metric_compiler *compiler, struct definition definition, int *node,
		      struct error *err)
{
	const struct compile_frame frame = {
		{ &compiler->program, resolve, true }, compiler, definition, NULL
	};

	*node = -1;
	if (!*definition.metric->threshold)
		return 0;
	*node = parse(&frame, definition.metric->threshold, err);
	return *node < 0 && is_shortage(err->code) ? -1 : 0;
}

void compiler_free(struct metric_compiler *compiler)
{
	for (size_t i = 0; i < compiler->input_count; i++)
		event_unref(compiler->inputs[i].event);
	for (size_t i = 0; i < compiler->symbol_count; i++)
		free(compiler->symbols[i].name);
	if (compiler->driver_fd >= 0)
		close(compiler->driver_fd);
	free(compiler->inputs);
	free(compiler->symbols);
	free(compiler->errors);
	free(compiler->program.nodes);
}

const char *scale_unit_split(const char *scale_unit, double *scale)
{
	char *unit;

	*scale = strtod(scale_unit, &unit);
	if (unit == scale_unit)
		*scale = 1;
	return after_blanks(unit);
}
