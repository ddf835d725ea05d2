#include "pmc/metric/expr.h"

#include "pmc/base/array.h"
#include "pmc/event/event.h"

#include <ctype.h>
#include <math.h>

#define NO_BREAK_SPACE "\xc2\xa0"

enum {
	MAX_DASHED_WORDS = 6
};

struct expr_parser {
	const struct expr_context *context;
	const char *at;
	unsigned nesting;
	struct error *err;
};

static const struct binary_operator {
	char sign;
	unsigned precedence;
	enum program_operation operation, in_threshold;
} operators[] = {
	{ '|', 1, OP_OR, OP_OR_KNOWN },	      { '^', 2, OP_XOR, OP_XOR },
	{ '&', 3, OP_AND, OP_AND_KNOWN },     { '<', 4, OP_LESS, OP_LESS },
	{ '>', 4, OP_GREATER, OP_GREATER },   { '+', 5, OP_ADD, OP_ADD },
	{ '-', 5, OP_SUBTRACT, OP_SUBTRACT }, { '*', 6, OP_MULTIPLY, OP_MULTIPLY },
	{ '/', 6, OP_DIVIDE, OP_DIVIDE },     { '%', 6, OP_MODULO, OP_MODULO },
};

/* A function takes two expressions, or else one name of its `kind`. */
static const struct expr_function {
	const char *name;
	enum program_operation operation;
	enum symbol_kind kind;
} functions[] = {
	{ "min", .operation = OP_MIN },
	{ "max", .operation = OP_MAX },
	{ "d_ratio", .operation = OP_D_RATIO },
	{ "source_count", .kind = SYMBOL_SOURCE_COUNT },
	{ "has_event", .kind = SYMBOL_HAS_EVENT },
	{ "strcmp_cpuid_str", .kind = SYMBOL_CPUID },
};

bool expr_is_keyword(const char *word)
{
	for (size_t i = 0; i < ARRAY_LEN(functions); i++)
		if (strcasecmp(functions[i].name, word) == 0)
			return true;
	return !strcasecmp(word, "if") || !strcasecmp(word, "else") || !strcasecmp(word, "NaN");
}

static void advance(struct expr_parser *parser, size_t length)
{
	parser->at += length;
	while (isspace((unsigned char)*parser->at) || skip_prefix(parser->at, NO_BREAK_SPACE))
		parser->at += isspace((unsigned char)*parser->at) ? 1 : strlen(NO_BREAK_SPACE);
}

/* Between a PMU's two @ signs, perf's backslashes are optional. With `dashes`, so are all of -'s.
 */
static size_t name_length(const char *name, bool dashes)
{
	bool in_terms = false;
	size_t at = 0;

	for (; name[at]; at++) {
		if (name[at] == '\\' && name[at + 1] && strchr("-,=", name[at + 1]))
			at++;
		else if (name[at] == '@')
			in_terms = !in_terms;
		else if (!isalnum((unsigned char)name[at]) &&
			 !strchr(in_terms ? "_.:?-,=" : "_.:?", name[at]) &&
			 !(dashes && name[at] == '-' && isalnum((unsigned char)name[at + 1])))
			break;
	}
	return at;
}

static bool is_at_word(const struct expr_parser *parser, const char *word)
{
	return strncasecmp(parser->at, word, strlen(word)) == 0 &&
	       name_length(parser->at, false) == strlen(word);
}

static bool take_word(struct expr_parser *parser, const char *word)
{
	const bool found = is_at_word(parser, word);

	advance(parser, found ? strlen(word) : 0);
	return found;
}

static int fail_expected(const struct expr_parser *parser, const char *what)
{
	if (!*parser->at)
		return fail(parser->err, EINVAL, "the expression ends where %s should be", what);
	return fail(parser->err, EINVAL, "expected %s at \"%.40s\"%s", what, parser->at,
		    strchr("=!", *parser->at) ? "; the only comparisons are < and >"
		    : *parser->at == '/'      ? "; in an event's name, write @ for /"
		    : isalpha((unsigned char)*parser->at)
			    ? "; in an event's name, write _ for a blank"
		    : *parser->at == '(' ? "; pmcfs-formulas(7) lists the functions"
					 : "");
}

static int expect(struct expr_parser *parser, const char *sign)
{
	if (*parser->at != *sign)
		return fail_expected(parser, sign);
	advance(parser, 1);
	return 0;
}

static int add_number(const struct expr_parser *parser, double number)
{
	return program_add(parser->context->program, (struct program_node){ .number = number },
			   parser->err);
}

/* Not inlined, so that only the deepest frame of a nested expression holds the name. */
__attribute__((noinline)) static int resolve(const struct expr_parser *parser,
					     enum symbol_kind kind, size_t length)
{
	char name[MAX_EVENT_NAME + 1], *end = name;

	if (length > MAX_EVENT_NAME)
		return fail(parser->err, E2BIG, "a name is at most %d bytes", MAX_EVENT_NAME);
	for (const char *at = parser->at; at < parser->at + length; at++)
		if (*at != '\\')
			*end++ = (char)(*at == '@' ? '/' : *at);
	*end = '\0';
	return parser->context->resolve(parser->context, kind, name, parser->err);
}

static bool is_unknown(const struct expr_parser *parser, int node)
{
	return node >= 0 && parser->context->program->nodes[node].is_unknown;
}

/*
 * To perf, ref-cycles is a subtraction, and here both of its halves are events. So the longest run
 * of dashed words that is a name is taken as one. If none is, the error is that of the longest.
 */
static int parse_name(struct expr_parser *parser, enum symbol_kind kind)
{
	size_t lengths[MAX_DASHED_WORDS] = { name_length(parser->at, kind != SYMBOL_VALUE) };
	const size_t whole = name_length(parser->at, true);
	size_t count = 1;

	if (lengths[0] == 0 || is_at_word(parser, "if") || is_at_word(parser, "else"))
		return fail_expected(parser, kind == SYMBOL_VALUE ? "a name or number" : "a name");
	for (; count < MAX_DASHED_WORDS && lengths[count - 1] < whole; count++)
		lengths[count] = lengths[count - 1] + 1 +
				 name_length(parser->at + lengths[count - 1] + 1, false);
	size_t length = lengths[--count];
	int node = resolve(parser, kind, length);
	while (is_unknown(parser, node) && count-- > 0) {
		const int shorter = resolve(parser, kind, lengths[count]);

		if (!is_unknown(parser, shorter)) {
			node = shorter;
			length = lengths[count];
		}
	}
	advance(parser, length);
	return node;
}

static int parse_conditional(struct expr_parser *parser);

static int parse_call(struct expr_parser *parser, const struct expr_function *function)
{
	if (expect(parser, "(") < 0)
		return -1;
	if (function->kind != SYMBOL_VALUE) {
		const int node = parse_name(parser, function->kind);

		return node < 0 || expect(parser, ")") < 0 ? -1 : node;
	}
	const int first = parse_conditional(parser);
	const int second = first < 0 || expect(parser, ",") < 0 ? -1 : parse_conditional(parser);
	if (second < 0 || expect(parser, ")") < 0)
		return -1;
	return program_apply(parser->context->program, function->operation, first, second, 0,
			     parser->err);
}

static int parse_primary(struct expr_parser *parser)
{
	if (*parser->at == '(') {
		advance(parser, 1);
		const int node = parse_conditional(parser);
		return node < 0 || expect(parser, ")") < 0 ? -1 : node;
	}
	if (*parser->at == '#') {
		const size_t length = 1 + name_length(parser->at + 1, false);
		const int node = resolve(parser, SYMBOL_LITERAL, length);

		advance(parser, length);
		return node;
	}
	if (isdigit((unsigned char)parser->at[*parser->at == '.'])) {
		char *end;
		const double number = strtod(parser->at, &end);

		/* A name may start with a digit. */
		if (end >= parser->at + name_length(parser->at, false)) {
			if (isinf(number))
				return fail_expected(parser, "a smaller number");
			advance(parser, (size_t)(end - parser->at));
			return add_number(parser, number);
		}
	}
	if (take_word(parser, "NaN"))
		return add_number(parser, NAN);
	for (size_t i = 0; i < ARRAY_LEN(functions); i++)
		if (take_word(parser, functions[i].name))
			return parse_call(parser, &functions[i]);
	return parse_name(parser, SYMBOL_VALUE);
}

static int parse_unary(struct expr_parser *parser)
{
	bool negates = false;

	for (; *parser->at == '-'; advance(parser, 1))
		negates = !negates;
	const int node = parse_primary(parser);
	if (node < 0 || !negates)
		return node;
	const int zero = add_number(parser, 0);
	return zero < 0 ? -1
			: program_apply(parser->context->program, OP_SUBTRACT, zero, node, 0,
					parser->err);
}

static const struct binary_operator *find_operator(char sign, unsigned least_precedence)
{
	for (size_t i = 0; i < ARRAY_LEN(operators); i++)
		if (operators[i].sign == sign && operators[i].precedence >= least_precedence)
			return &operators[i];
	return NULL;
}

static int parse_binary(struct expr_parser *parser, unsigned least_precedence)
{
	const struct expr_context *context = parser->context;
	const struct binary_operator *found;
	int left = parse_unary(parser);

	while (left >= 0 && (found = find_operator(*parser->at, least_precedence))) {
		advance(parser, 1);
		const int right = parse_binary(parser, found->precedence + 1);
		left = right < 0 ? -1
				 : program_apply(context->program,
						 context->is_threshold ? found->in_threshold
								       : found->operation,
						 left, right, 0, parser->err);
	}
	return left;
}

static int parse_branches(struct expr_parser *parser, int taken)
{
	const int condition = parse_binary(parser, 0);

	if (condition < 0)
		return -1;
	if (!take_word(parser, "else"))
		return fail_expected(parser, "else");
	const int otherwise = parse_conditional(parser);
	return otherwise < 0 ? -1
			     : program_apply(parser->context->program, OP_IF, taken, otherwise,
					     condition, parser->err);
}

static int parse_conditional(struct expr_parser *parser)
{
	if (parser->nesting++ > MAX_METRIC_NESTING)
		return fail(parser->err, E2BIG, "an expression nests at most %d deep",
			    MAX_METRIC_NESTING);
	int node = parse_binary(parser, 0);
	if (node >= 0 && take_word(parser, "if"))
		node = parse_branches(parser, node);
	parser->nesting--;
	return node;
}

int expr_parse(const struct expr_context *context, const char *text, struct error *err)
{
	struct expr_parser parser = { context, text, .err = err };

	advance(&parser, 0);
	const int node = parse_conditional(&parser);
	return node < 0 || !*parser.at ? node : fail_expected(&parser, "an operator");
}
