#pragma once

/* Shares a card's one OA stream among its subscribers. Hold the unit's lock. */

#include "gpu/oa/unit.h"

void oa_stream_init(struct oa_stream *stream);
int oa_stream_subscribe(struct oa_unit *unit, struct oa_subscriber *subscriber, struct error *err);
void oa_stream_unsubscribe(struct oa_unit *unit, struct oa_subscriber *subscriber);
/*
 * Applies the unit's new options. While a slot opened with the old ones is running, the stream is
 * left alone, so the slot loses nothing if the ctl line then fails.
 */
int oa_stream_reconfigure(struct oa_unit *unit, struct error *err);
/* Delivers the pending reports to the subscribers. Fails while the stream is down. */
int oa_stream_drain(struct oa_unit *unit, struct error *err);
/* Fails if the stream has given no report for 5 s, which makes its gauges stale. */
int oa_stream_check_alive(const struct oa_unit *unit, struct error *err);
/* Sleeps 5 ms and returns true, unless two reports were due since `since_ns`. */
bool oa_stream_wait(const struct oa_unit *unit, uint64_t since_ns);
/* The time to wait between drains. */
uint64_t oa_stream_poll_ns(const struct oa_unit *unit);
