#include "pmc/event/suggest.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum {
	MAX_SUGGESTIONS = 3,
	MAX_COMPARED = 80,
	MAX_EDITS = 4
};

struct name_search {
	char folded_name[MAX_COMPARED + 1];
	unsigned distance; /* of every name in `nearest` */
	char nearest[MAX_SUGGESTIONS][MAX_COMPARED + 1];
	size_t count;
};

/* Letter case and the choice of separator do not count as edits. */
static void fold(const char *name, char *folded)
{
	for (; *name; name++)
		*folded++ = strchr("-_.: ", *name) ? '-' : (char)tolower((unsigned char)*name);
	*folded = '\0';
}

/* The Damerau-Levenshtein distance (optimal string alignment). */
static unsigned count_edits(const char *a, size_t a_length, const char *b, size_t b_length)
{
	if (a_length > b_length + MAX_EDITS || b_length > a_length + MAX_EDITS)
		return MAX_EDITS + 1;
	unsigned rows[3][MAX_COMPARED + 1] = { 0 };
	for (size_t i = 0; i <= a_length; i++) {
		unsigned *row = rows[i % 3];
		const unsigned *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];

		for (size_t j = 0; j <= b_length; j++) {
			if (i == 0 || j == 0) {
				row[j] = (unsigned)(i + j);
				continue;
			}
			row[j] = MIN(MIN(above[j], row[j - 1]) + 1,
				     above[j - 1] + (a[i - 1] != b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				row[j] = MIN(row[j], two_above[j - 2] + 1);
		}
	}
	return rows[a_length % 3][b_length];
}

/* Also tries `known` without its system or PMU, as in sched_switch, for one more edit. */
static unsigned distance_to(const char *folded_name, const char *known)
{
	const size_t length = strlen(folded_name), head = strcspn(known, ":/");
	char folded[MAX_COMPARED + 1];

	fold(known, folded);
	const unsigned whole = count_edits(folded_name, length, folded, strlen(known));
	if (!known[head])
		return whole;
	const char *tail = folded + head + 1;
	const unsigned partial = count_edits(folded_name, length, tail, strcspn(tail, "/")) + 1;
	return MIN(whole, partial);
}

static void consider(const struct event_listing *row, void *context)
{
	struct name_search *search = context;

	if (strlen(row->name) > MAX_COMPARED)
		return;
	const unsigned distance = distance_to(search->folded_name, row->name);
	if (distance < search->distance) {
		search->distance = distance;
		search->count = 0;
	}
	for (size_t i = 0; i < search->count; i++)
		if (strcmp(search->nearest[i], row->name) == 0)
			return;
	if (distance == search->distance && search->count < MAX_SUGGESTIONS)
		snprintf(search->nearest[search->count++], sizeof(search->nearest[0]), "%s",
			 row->name);
}

void suggest_remedy(struct error *err, const char *words)
{
	const size_t used = strlen(err->text);

	snprintf(err->text + used, sizeof(err->text) - used, "%s", words);
}

bool suggest_among(const char *name, name_lister *list, void *owner, struct error *err)
{
	const size_t length = strlen(name);
	struct name_search search = { .distance = (unsigned)MIN(1 + length / 4, MAX_EDITS) };

	if (length <= MAX_COMPARED) {
		fold(name, search.folded_name);
		list(consider, &search, owner);
	}
	for (size_t i = 0; i < search.count; i++) {
		suggest_remedy(err, i == 0 ? "; did you mean " : " or ");
		suggest_remedy(err, search.nearest[i]);
	}
	suggest_remedy(err, search.count ? "?" : "; ctrdesc lists the names");
	return search.count > 0;
}
