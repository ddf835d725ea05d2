#pragma once

/* A bank's record in the state, and its adoption by the next daemon. */

#include "pmc/bank/bank.h"

/* Saves the bank now, and at each change until it is retired. The id is not 0. */
void bank_record_as(struct bank *bank, uint64_t id);
/* Loads the record into a bank as bank_create made it. Returns false if there is none. */
bool bank_adopt(struct bank *bank, uint64_t id);
/*
 * Call once the earlier daemon is gone, before any read. Finishes the edit that it died in,
 * compiles the metrics, and saves the bank. After a failure the bank is still usable.
 */
int bank_resume(struct bank *bank, struct error *err);
/* The `began_ns` of the last draft that was applied. */
uint64_t bank_last_edit(struct bank *bank);
