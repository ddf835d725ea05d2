#pragma once

#include "pmc/bank/draft.h"

/*
 * Gives a draft the configuration of another, from bank_draft. A slot keeps its count unless its
 * target, event, levels or filter change.
 */
int draft_match(struct draft *draft, const struct draft *model, struct error *err);
