#pragma once

#include "fs/ctl/verbs.h"

/* `metric` and `nometric`: a list of names, or NAME = EXPRESSION. */
int edit_metrics(struct draft *draft, const struct command *command, struct error *err);
hash_test is_metric_literal;
