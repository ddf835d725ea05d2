#include "gpu/oa/report.h"

#include "pmc/base/clock.h"

#include <endian.h>
#include <string.h>

/* Offsets in 32-bit words. */
enum {
	WORD_FLAGS = 0,
	WORD_TIME = 1,
	WORD_CONTEXT = 2,
	WORD_CLOCK = 3,
	WORD_HASWELL_A = 3,
	WORD_A = 4,
	WORD_A37 = 46,
	WORD_B = 48,
};

/* The fifth byte of each 40-bit A counter is in an array here. */
enum {
	BYTE_A_TOPS = 160
};

#define NO_CONTEXT UINT32_MAX
#define MASK_40_BITS ((UINT64_C(1) << 40) - 1)

static uint32_t word(const uint8_t *report, size_t index)
{
	uint32_t value;

	memcpy(&value, report + index * sizeof(value), sizeof(value));
	return le32toh(value);
}

static uint32_t delta32(const uint8_t *from, const uint8_t *to, size_t index)
{
	return word(to, index) - word(from, index);
}

static uint64_t wide_a(const uint8_t *report, size_t counter)
{
	return (uint64_t)report[BYTE_A_TOPS + counter] << 32 | word(report, WORD_A + counter);
}

/* A mask of the A counters that have 40 bits. */
static uint64_t wide_counters(const struct oa_chip *chip)
{
	if (chip->format == OA_FORMAT_HASWELL)
		return 0;
	return chip->format == OA_FORMAT_BROADWELL ? 0xffffffff : 0xf0fffff0;
}

unsigned oa_a_counters(const struct oa_chip *chip)
{
	if (chip->format == OA_FORMAT_HASWELL)
		return 45;
	return chip->format == OA_FORMAT_BROADWELL ? 36 : 38;
}

/* Haswell sums 40 EUs at 1.3 GHz in 32 bits. Later chips' narrow counters tick with the clock. */
uint64_t oa_min_wrap_ns(const struct oa_chip *chip)
{
	return (chip->format == OA_FORMAT_HASWELL ? 80 : 1000) * NS_PER_MS;
}

static size_t a_word(const struct oa_chip *chip, size_t counter)
{
	if (chip->format == OA_FORMAT_HASWELL)
		return WORD_HASWELL_A + counter;
	return counter == 37 ? WORD_A37 : WORD_A + counter;
}

static uint32_t context_of(const struct oa_chip *chip, const uint8_t *report)
{
	const uint32_t valid = chip->generation == 8 ? 1U << 25 : 1U << 16;

	if (chip->generation < 8 || (chip->generation < 12 && !(word(report, WORD_FLAGS) & valid)))
		return NO_CONTEXT;
	return word(report, WORD_CONTEXT);
}

static void subtract(const struct oa_chip *chip, const uint8_t *from, const uint8_t *to,
		     uint64_t *sums)
{
	const uint64_t wide = wide_counters(chip);
	const size_t a_counters = oa_a_counters(chip);

	if (chip->format != OA_FORMAT_HASWELL)
		sums[OA_CLOCK] = delta32(from, to, WORD_CLOCK);
	for (size_t i = 0; i < a_counters; i++)
		sums[OA_A + i] = wide >> i & 1 ? (wide_a(to, i) - wide_a(from, i)) & MASK_40_BITS
					       : delta32(from, to, a_word(chip, i));
	for (size_t i = 0; i < OA_SUMS - OA_B; i++)
		sums[OA_B + i] = delta32(from, to, WORD_B + i);
}

static void measure(const struct oa_decoder *decoder, const uint8_t *report, struct oa_span *delta)
{
	const uint32_t ticks = delta32(decoder->previous, report, WORD_TIME);

	delta->sums[OA_TIME] = ticks;
	if (decoder->in_gap || (decoder->longest_ticks && ticks > decoder->longest_ticks)) {
		delta->gap = true;
		delta->lost += !delta->lost;
		return;
	}
	delta->context = context_of(decoder->chip, decoder->previous);
	delta->context_ends = context_of(decoder->chip, report) != delta->context;
	subtract(decoder->chip, decoder->previous, report, delta->sums);
}

bool oa_decode(struct oa_decoder *decoder, uint32_t type, const uint8_t *payload,
	       struct oa_span *delta)
{
	if (type != OA_RECORD_REPORT) {
		decoder->lost += type == OA_RECORD_REPORT_LOST || type == OA_RECORD_BUFFER_LOST;
		decoder->in_gap |= type == OA_RECORD_BUFFER_LOST;
		return false;
	}
	const bool completes = decoder->has_previous || decoder->lost;

	*delta = (struct oa_span){ .lost = decoder->lost, .gap = !decoder->has_previous };
	if (decoder->has_previous)
		measure(decoder, payload, delta);
	memcpy(decoder->previous, payload, OA_REPORT_BYTES);
	decoder->has_previous = true;
	decoder->in_gap = false;
	decoder->lost = 0;
	return completes;
}

bool oa_decode_end(struct oa_decoder *decoder, struct oa_span *delta)
{
	*delta = (struct oa_span){ .lost = decoder->lost, .gap = true };
	decoder->lost = 0;
	return delta->lost > 0;
}

void oa_span_extend(struct oa_span *span, const struct oa_span *delta)
{
	for (size_t i = 0; i < OA_SUMS; i++)
		span->sums[i] += delta->sums[i];
	span->lost += delta->lost;
	span->context = delta->context;
}

bool oa_span_wraps(const struct oa_span *span, const struct oa_chip *chip)
{
	const uint64_t wide = wide_counters(chip) << OA_A;

	for (size_t i = 0; i < OA_SUMS; i++)
		if (span->sums[i] > (wide >> i & 1 ? MASK_40_BITS : UINT32_MAX))
			return true;
	return false;
}
