#pragma once

/* Shares a card's stream among its listeners. */

#include "gpu/oa/unit.h"

void oa_stream_init(struct oa_stream *stream);
int oa_stream_subscribe(struct oa_unit *unit, struct oa_subscriber *subscriber, struct error *err);
void oa_stream_unsubscribe(struct oa_unit *unit, struct oa_subscriber *subscriber);
/*
 * Follows a change of the unit's options. Running slots keep their stream until they are stopped
 * to be opened anew, so that they lose nothing to a line that is refused before then.
 */
int oa_stream_reconfigure(struct oa_unit *unit, struct error *err);
/* Hands the listeners what the card has reported so far. Fails while the stream is down. */
int oa_stream_drain(struct oa_unit *unit, struct error *err);
/* Fails if an open stream has been silent for so long that its last values are not present ones. */
int oa_stream_check_alive(const struct oa_unit *unit, struct error *err);
/* Sleeps a little, unless two reports should have come since then. Returns whether it did. */
bool oa_stream_wait(const struct oa_unit *unit, uint64_t since_ns);
/* How long it is worth waiting before the next drain. */
uint64_t oa_stream_poll_ns(const struct oa_unit *unit);
