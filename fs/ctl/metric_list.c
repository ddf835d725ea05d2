#include "fs/ctl/metric_list.h"

#include <ctype.h>
#include <fnmatch.h>

/* A literal stands where a definition needs an operand, as in "x = 1 if #SMT_on". */
bool is_metric_literal(const char *before, const char *word)
{
	return isalpha((unsigned char)word[1]) && strchr(before, '=') &&
	       (strchr("=+-*/%<>&|^(,", before[strlen(before) - 1]) ||
		fnmatch("*[!a-z0-9_.]if", before, FNM_CASEFOLD) == 0 ||
		fnmatch("*[!a-z0-9_.]else", before, FNM_CASEFOLD) == 0);
}

static int define(struct draft *draft, char *name, char *equals, struct error *err)
{
	*equals = '\0';
	char *rest = name, *expression = argument_unquote(skip_blanks(equals + 1));
	name = command_next_word(&rest);
	if (*rest || !*name || strchr(name, ','))
		return fail(err, EINVAL,
			    "a definition has one name before its =, as in metric x = a / b");
	if (strchr(expression, '\n'))
		return fail(err, EINVAL, "an expression is one line");
	return draft_metric(draft, name, expression, err);
}

int edit_metrics(struct draft *draft, const struct command *command, struct error *err)
{
	const bool adds = command->verb->value;
	char *list = command->argument, *equals = strchr(list, '=');

	if (!*list)
		return draft_nometric(draft, NULL, err);
	if (equals && !adds)
		return fail(err, EINVAL, "nometric takes only names");
	if (equals)
		return define(draft, list, equals, err);
	while (list) {
		char *rest = skip_blanks(strsep(&list, ","));
		char *name = argument_unquote(command_next_word(&rest));

		if (!*name || *rest)
			return fail(err, EINVAL, "%s takes names joined by commas%s",
				    command->verb->name, adds ? ", or NAME = EXPRESSION" : "");
		if ((adds ? draft_metric(draft, name, NULL, err)
			  : draft_nometric(draft, name, err)) < 0)
			return -1;
	}
	return 0;
}
