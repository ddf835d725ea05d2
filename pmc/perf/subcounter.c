#include "pmc/perf/subcounter.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

int place_add_cell(struct place *place, const struct recipe *recipe, const struct event_part *part,
		   const struct spot *spot, struct error *err)
{
	struct cell *cells = array_grow(place->cells, place->cell_count, sizeof(*cells));

	if (!cells)
		return fail_memory(err);
	place->cells = cells;
	if (cell_open(&cells[place->cell_count], recipe, part, spot, err) < 0)
		return -1;
	place->cell_count++;
	return 0;
}

int place_add_clock(struct place *place, struct groups *groups, const struct spot *spot,
		    struct error *err)
{
	place->has_clock = cell_open_clock(&place->clock, groups, spot, err) == 0;
	return place->has_clock ? 0 : -1;
}

static bool read_cells(struct place *place)
{
	uint64_t enabled_ns = 0;
	bool whole = true;

	place->totals = place->closed;
	for (size_t i = 0; i < place->cell_count; i++) {
		const struct totals *totals = &place->cells[i].totals;

		whole &= cell_read(&place->cells[i]);
		place->totals.value += totals->value;
		place->totals.running_ns += totals->running_ns;
		if (totals->enabled_ns > enabled_ns)
			enabled_ns = totals->enabled_ns;
	}
	place->totals.enabled_ns += enabled_ns;
	estimate_update(&place->estimate, &place->totals);
	return whole;
}

void place_start(struct place *place)
{
	if (place->has_clock)
		cell_start(&place->clock);
	for (size_t i = 0; i < place->cell_count; i++)
		cell_start(&place->cells[i]);
}

/* The clock is read after the cells here, and stops and is read before them later: it never leads.
 */
void place_note_start(struct place *place)
{
	if (!place->has_clock)
		return;
	read_cells(place);
	cell_read(&place->clock);
	place->running_at_start_ns = place->totals.running_ns;
	place->clock_at_start_ns = place->clock.totals.enabled_ns;
}

void place_stop(struct place *place)
{
	cell_stop(&place->clock);
	for (size_t i = 0; i < place->cell_count; i++)
		cell_stop(&place->cells[i]);
}

/* Before Linux 6.2, hardware and software events each take their own time at a context switch. */
static bool times_apart(void)
{
	struct utsname kernel;

	return uname(&kernel) < 0 || strverscmp(kernel.release, "6.2") < 0;
}

bool place_read(struct place *place)
{
	if (!place->has_clock)
		return read_cells(place);
	cell_read(&place->clock);
	const bool whole = read_cells(place);
	const uint64_t ran = place->clock.totals.enabled_ns - place->clock_at_start_ns;
	const uint64_t counted = place->totals.running_ns - place->running_at_start_ns;

	return whole && (counted + NS_PER_MS + ran / 10000 >= ran ||
			 (counted + NS_PER_MS + ran / 50 >= ran && times_apart()));
}

void place_close(struct place *place, const struct recipe *recipe)
{
	place_stop(place);
	read_cells(place);
	place->closed = place->totals;
	place_release(place, recipe);
}

void place_release(struct place *place, const struct recipe *recipe)
{
	for (size_t i = 0; i < place->cell_count; i++)
		cell_close(&place->cells[i], recipe);
	if (place->has_clock)
		cell_close(&place->clock, recipe);
	free(place->cells);
	place->cells = NULL;
	place->cell_count = 0;
	place->has_clock = false;
}
