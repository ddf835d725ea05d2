#include "pmc/bank/top.h"

#include "pmc/bank/evaluate.h"
#include "pmc/base/array.h"

#include <math.h>
#include <sys/param.h>

/* (other) stays last. */
static void complete_columns(struct top *top)
{
	struct key_rows *rows = &top->rows;
	const struct key_row *other = &rows->list[rows->count - 1];
	bool has_other = false;

	for (size_t i = 0; i < top->tallies->count; i++) {
		const unsigned slot = top->tallies->rows[i].slot;

		other->values[rows->value_of[slot]] += rows->loaded[slot];
	}
	for (size_t i = 0; i < rows->value_count; i++)
		has_other |= other->values[i] != 0;
	rows->count -= !has_other;
}

static int compare_numbers(const char *a, const char *b)
{
	const size_t a_length = strlen(a), b_length = strlen(b);
	const int magnitude = a_length != b_length ? (a_length > b_length ? 1 : -1) : strcmp(a, b);

	if ((*a == '-') != (*b == '-'))
		return *a == '-' ? -1 : 1;
	return *a == '-' ? -magnitude : magnitude;
}

static int compare_starts(const struct key_row *a, const struct key_row *b)
{
	return COMPARE(a->start_ns, b->start_ns);
}

static int compare_keys(const void *left, const void *right, void *rows)
{
	const struct key_column *columns = ((const struct key_rows *)rows)->columns;
	const struct key_row *a = left, *b = right;
	const char *a_text = a->texts, *b_text = b->texts;

	for (size_t i = 0; i < ((const struct key_rows *)rows)->column_count; i++) {
		const int order = (columns[i].is_number ? compare_numbers : strcmp)(a_text, b_text);

		if (order)
			return order;
		a_text = next_text(a_text);
		b_text = next_text(b_text);
	}
	return compare_starts(a, b);
}

/* The first slot in use has the first value. Ties are common, so any cheap, steady order will do.
 */
static int compare_counts(const void *left, const void *right)
{
	const struct key_row *a = left, *b = right;

	if (*a->values != *b->values)
		return *a->values > *b->values ? -1 : 1;
	const int order = memcmp(a->texts, b->texts, MIN(a->texts_size, b->texts_size));
	return order ? order : compare_starts(a, b);
}

static void keep_values(const struct metric_set *set, const struct tally *rows, void *values)
{
	for (size_t i = 0; i < set->count; i++)
		((double *)values)[i] = rows[i].known ? rows[i].value : NAN;
}

static int evaluate_metrics(struct top *top, struct error *err)
{
	const struct tallies *whole = top->tallies;
	struct tallies part = *whole;
	int result = 0;

	if (!(top->metrics = allocate(top->rows.count * top->metric_count * sizeof(double), err)) ||
	    !(part.rows = allocate((whole->count + 1) * sizeof(*part.rows), err)))
		return -1;
	memcpy(part.rows, whole->rows, whole->count * sizeof(*part.rows));
	for (size_t i = 0; result == 0 && i < top->rows.count; i++) {
		for (struct tally *slot = part.rows; slot < part.rows + part.count; slot++)
			slot->count = top_count(top, &top->rows.list[i], slot);
		result = metrics_evaluate(whole->metrics, &part, NULL, keep_values,
					  top->metrics + i * top->metric_count, err);
	}
	free(part.rows);
	return result;
}

int top_read(struct top *top, const struct tallies *tallies, struct error *err)
{
	struct key_rows *rows = &top->rows;

	*top = (struct top){ tallies,
			     .metric_count = tallies->metrics ? tallies->metrics->count : 0 };
	if (!tallies->keyer)
		return 0;
	if (key_rows_read(rows, tallies->keyer, err) < 0)
		return -1;
	for (size_t i = 0; i < rows->column_count; i++)
		top->is_histogram |= rows->columns[i].key.kind == KEY_LOG2;
	const size_t keyed_rows = rows->count - 1;
	complete_columns(top);
	if (top->is_histogram)
		qsort_r(rows->list, keyed_rows, sizeof(*rows->list), compare_keys, rows);
	else
		qsort(rows->list, keyed_rows, sizeof(*rows->list), compare_counts);
	return top->metric_count && rows->count ? evaluate_metrics(top, err) : 0;
}

void top_free(struct top *top)
{
	key_rows_free(&top->rows);
	free(top->metrics);
}
