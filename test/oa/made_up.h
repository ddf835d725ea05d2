#pragma once

/* Writes what a GPU and i915-perf-recorder would. It shares no code with the decoder. */

#include <stdint.h>
#include <stdio.h>

enum {
	MADE_UP_HZ = 12000000
};

/* The counters as the hardware would have them if they never wrapped. */
struct counters {
	uint64_t time, clock, a[45], b_and_c[16];
};

struct made_up {
	FILE *out;
	uint32_t device, format, revision;
	uint8_t subslices; /* a mask; there is one slice, and each subslice has 8 EUs */
};

/* i915's topology structure. Returns its size. */
size_t made_up_topology(uint8_t topology[static 32], uint8_t subslices);
void made_up_opening(const struct made_up *gpu, const char *set, const char *uuid);
/* A context of 0 is marked as not valid. */
void made_up_report(const struct made_up *gpu, const struct counters *counters, uint32_t context);
void made_up_record(const struct made_up *gpu, uint32_t type, const void *payload, size_t size);
void made_up_closing(const struct made_up *gpu);

/*
 * The counters at the nth of a row of reports 10 ms apart, from a 1 GHz GPU that is 75% busy. A4
 * rises by 2^33 each time and B0 by 3. All wrap between the reports 2 and 3.
 */
struct counters made_up_steady(uint64_t n);
