#pragma once

/*
 * Hands samplers and their recorder to the next daemon. The bank's record has each sampler's
 * descriptors. The recorder's own has how far each ring was read, and the totals up to there. Only
 * for a restart does it also have the samples and the history, so after a crash those count as
 * lost.
 */

#include "pmc/base/state.h"
#include "pmc/sample/recorder.h"

/* The steps that a recorder takes before a restart. */
enum settling {
	SETTLE_PRESENT, /* waits for the files and stacks at hand, but not past the deadline */
	SETTLE_LATE,	/* repeated while any is busy; the rings are read until the deadline */
	SETTLE_END,	/* truncates the stacks that still wait, and stops until recorder_resume */
};

/* Returns whether stacks wait to be unwound. Timers must be paused after the first step. */
bool recorder_settle(struct recorder *recorder, enum settling step, uint64_t deadline_ns);
/* In a bank's record, before its samplers. The recorder may be NULL. */
void recorder_transfer(struct state_io *io, struct recorder **pointer);
/* The sampler may be NULL. */
void sampler_transfer(struct state_io *io, struct recorder *recorder, struct sampler **pointer);
/*
 * After the samplers: saves or loads the recorder's own record. One that is loaded is paused. These
 * three accept NULL.
 */
void recorder_transfer_samples(const struct state_io *io, struct recorder *recorder);
void recorder_resume(struct recorder *recorder);
void recorder_drop_record(struct recorder *recorder);
/* The consumer has saved what it has taken of a slot, other than this many samples and losses. */
void recorder_note_saved(struct recorder *recorder, unsigned slot, uint64_t samples, uint64_t lost);
/* Whether it has noted any samples of the slot since that was last reset. */
bool recorder_has_saved(struct recorder *recorder, unsigned slot);
