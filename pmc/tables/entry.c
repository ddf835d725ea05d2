#include "pmc/tables/entry.h"

#include "pmc/base/array.h"
#include "pmc/tables/json.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

/* An entry, and the one that its ArchStdEvent names. */
struct parsed_entry {
	struct json_entry own, standard;
};

static const struct {
	const char *key, *term;
} term_keys[] = {
	{ "CounterMask", "cmask" },
	{ "EdgeDetect", "edge" },
	{ "Invert", "inv" },
	{ "AnyThread", "any" },
	{ "Equal", "eq" },
	{ "PortMask", "ch_mask" },
	{ "FCMask", "fc_mask" },
	{ "NodeType", "type" },
	{ "RdWrMask", "rdwrmask" },
	{ "EnAllCores", "enallcores" },
	{ "EnAllSlices", "enallslices" },
	{ "SliceId", "sliceid" },
	{ "ThreadMask", "threadmask" },
};

/* The tables give Intel's fixed counters codes that the kernel does not schedule. */
static const struct {
	const char *name, *definition;
} fixed_events[] = {
	{ "inst_retired.any", "event=0xc0" },
	{ "inst_retired.any_p", "event=0xc0" },
	{ "cpu_clk_unhalted.thread", "event=0x3c" },
	{ "cpu_clk_unhalted.core", "event=0x3c" },
	{ "cpu_clk_unhalted.thread_any", "event=0x3c,any=1" },
	{ "cpu_clk_unhalted.ref", "umask=0x3" },
};

static const struct {
	const char *unit, *pmu;
} renamed_units[] = {
	{ "cpu", "" },
	{ "core", "" },
	{ "default_core", "" },
	{ "CBO", "uncore_cbox" },
	{ "HAC_CBO", "uncore_hac_cbox" },
	{ "SBO", "uncore_sbox" },
	{ "QPI LL", "uncore_qpi" },
	{ "UPI LL", "uncore_upi" },
	{ "iMPH-U", "uncore_arb" },
	{ "L3PMC", "amd_l3" },
	{ "DFPMC", "amd_df" },
	{ "UMCPMC", "amd_umc" },
};

static const char *field(const struct parsed_entry *entry, const char *key)
{
	const char *value = json_entry_get(&entry->own, key);

	return *value ? value : json_entry_get(&entry->standard, key);
}

/* Adds the file and the line to the failure in `err`. */
static int fail_at(const struct table_index *index, const struct index_row *row, unsigned line,
		   struct error *err)
{
	const struct error cause = *err;

	return is_shortage(cause.code)
		       ? -1
		       : fail(err, EIO, "%s: line %u: %s", index->files[row->file].path,
			      row->line + line, cause.text);
}

static int parse_row(const struct table_index *index, const struct index_row *row,
		     struct json_entry *json, struct error *err)
{
	struct text text = { 0 };
	unsigned line = 0;
	int result = index_read(index, row, &text, err);

	if (result == 0)
		result = json_entry_parse(json, text.data, text.length, &line, err);
	text_free(&text);
	return result < 0 ? fail_at(index, row, line, err) : 0;
}

static bool is_plain_name(const char *name)
{
	while (isalnum((unsigned char)*name) || (*name && strchr("_.-", *name)))
		name++;
	return !*name;
}

/* The entry needs entry_free even after a failure. */
static int entry_parse(const struct table_index *index, const struct index_row *row,
		       struct parsed_entry *entry, struct error *err)
{
	if (parse_row(index, row, &entry->own, err) < 0)
		return -1;
	const char *base = json_entry_get(&entry->own, "ArchStdEvent");
	const struct index_row *standard =
		*base ? index_find(index, base, row->flags | ROW_STANDARD, NULL) : NULL;
	if (standard && parse_row(index, standard, &entry->standard, err) < 0)
		return -1;
	const char *name = field(entry, row->flags & ROW_METRIC ? "MetricName" : "EventName");
	if (*base && !standard)
		error_set(err, EINVAL, "there is no standard event \"%.60s\"", base);
	else if (strcasecmp(name, index->names.data + row->name) != 0 ||
		 (!(row->flags & ROW_METRIC) && !is_plain_name(name)))
		error_set(err, EINVAL, "\"%.60s\" cannot be a name", index->names.data + row->name);
	else
		return 0;
	return fail_at(index, row, 0, err);
}

static void entry_free(struct parsed_entry *entry)
{
	json_entry_free(&entry->own);
	json_entry_free(&entry->standard);
}

/* An absent field is 0. Of a list, such as the two codes of an offcore event, takes the first. */
static int read_number(const struct json_entry *json, const char *key, uint64_t *number,
		       struct error *err)
{
	const char *value = after_blanks(json_entry_get(json, key));

	*number = 0;
	const char *end = *value ? after_blanks(value_scan(value, number)) : "";
	return end && (!*end || *end == ',')
		       ? 0
		       : fail(err, EINVAL, "%s needs a number, not \"%.60s\"", key, value);
}

/* Zeroes are left out, because the PMU may lack the field. */
static void add_term(struct text *terms, const char *name, uint64_t value)
{
	if (value)
		text_printf(terms, "%s%s=0x%jx", terms->length ? "," : "", name, (uintmax_t)value);
}

static int add_code(const struct json_entry *json, struct text *terms, struct error *err)
{
	const bool is_config = *json_entry_get(json, "ConfigCode");
	const bool is_id = *json_entry_get(json, "EventidCode");
	uint64_t code, code_extension, mask, mask_extension;

	if (read_number(json,
			is_config ? "ConfigCode"
			: is_id	  ? "EventidCode"
				  : "EventCode",
			&code, err) < 0 ||
	    read_number(json, "ExtSel", &code_extension, err) < 0 ||
	    read_number(json, "UMask", &mask, err) < 0 ||
	    read_number(json, "UMaskExt", &mask_extension, err) < 0)
		return -1;
	add_term(terms,
		 is_config ? "config"
		 : is_id   ? "eventid"
			   : "event",
		 code | code_extension << 8);
	add_term(terms, "umask", mask | mask_extension << 8);
	return 0;
}

static int add_register(const struct json_entry *json, struct text *terms, struct error *err)
{
	uint64_t address, value;

	if (read_number(json, "MSRIndex", &address, err) < 0 ||
	    read_number(json, "MSRValue", &value, err) < 0)
		return -1;
	if (address == 0x1a6 || address == 0x1a7)
		add_term(terms, "offcore_rsp", value);
	else if (address >= 0x3e0 && address <= 0x3e3) /* offcore_rsp or offmodule_rsp, by kernel */
		add_term(terms, "config1", value);
	else if (address == 0x3f6)
		add_term(terms, "ldlat", value);
	else if (address == 0x3f7)
		add_term(terms, "frontend", value);
	else if (address)
		return fail(err, EINVAL, "MSRIndex 0x%jx is no register that pmcfs knows",
			    (uintmax_t)address);
	return 0;
}

static int add_terms(const struct json_entry *json, const char *name, struct text *terms,
		     struct error *err)
{
	const char *filter = json_entry_get(json, "Filter");

	for (size_t i = 0; i < ARRAY_LEN(fixed_events); i++)
		if (strcmp(name, fixed_events[i].name) == 0) {
			text_add(terms, fixed_events[i].definition);
			return 0;
		}
	if (add_code(json, terms, err) < 0 || add_register(json, terms, err) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(term_keys); i++) {
		uint64_t value;

		if (read_number(json, term_keys[i].key, &value, err) < 0)
			return -1;
		add_term(terms, term_keys[i].term, value);
	}
	if (*filter)
		text_printf(terms, "%s%s", terms->length ? "," : "", filter);
	return 0;
}

static int define_alias(const struct json_entry *json, struct alias *alias, struct error *err)
{
	struct text text = { 0 };
	struct terms terms;
	int result = add_terms(json, alias->name, &text, err);

	if (result == 0 && text.failed)
		result = fail_memory(err);
	if (result == 0 && text.length > 0 &&
	    (result = terms_parse(&terms, text.data, text.length, err)) == 0)
		memcpy(alias->definition, text.data, text.length + 1);
	text_free(&text);
	return result;
}

static int name_pmu(const struct table_index *index, const char *unit, char pmu[MAX_PMU_NAME + 1],
		    struct error *err)
{
	const char *prefix = !*unit || index->is_arm || skip_prefix(unit, "cpu_") ? "" : "uncore_";

	for (size_t i = 0; i < ARRAY_LEN(renamed_units); i++)
		if (strcmp(unit, renamed_units[i].unit) == 0) {
			prefix = "";
			unit = renamed_units[i].pmu;
		}
	if (snprintf(pmu, MAX_PMU_NAME + 1, "%s%s", prefix, unit) > MAX_PMU_NAME)
		return fail(err, EINVAL, "the Unit \"%.60s\" is too long", unit);
	for (; *pmu; pmu++)
		*pmu = (char)tolower((unsigned char)*pmu);
	return 0;
}

static int read_scale(const char *scale_unit, struct table_event *event, struct error *err)
{
	char *unit;

	event->scale = strtod(*scale_unit ? scale_unit : "1", &unit);
	if (!isfinite(event->scale) || event->scale <= 0)
		return fail(err, EINVAL, "ScaleUnit needs a number and a unit, not \"%.60s\"",
			    scale_unit);
	snprintf(event->unit, sizeof(event->unit), "%s", after_blanks(unit));
	return 0;
}

static const char *description_of(const struct parsed_entry *entry)
{
	const char *brief = field(entry, "BriefDescription");

	return *brief ? brief : field(entry, "PublicDescription");
}

static int fill_event(const struct table_index *index, const struct parsed_entry *entry,
		      struct table_event *event, struct error *err)
{
	const char *compat = field(entry, "Compat");

	if (*compat && pattern_matches(compat, "", err) < 0)
		return -1;
	snprintf(event->compat, sizeof(event->compat), "%s", compat);
	event->per_package = strcmp(field(entry, "PerPkg"), "1") == 0;
	if (name_pmu(index, field(entry, "Unit"), event->pmu, err) < 0 ||
	    read_scale(field(entry, "ScaleUnit"), event, err) < 0)
		return -1;
	return define_alias(entry->standard.object ? &entry->standard : &entry->own, &event->alias,
			    err);
}

int entry_event(const struct table_index *index, const struct index_row *row,
		struct table_event *event, struct text *description, struct error *err)
{
	struct parsed_entry entry = { 0 };
	int result = entry_parse(index, row, &entry, err);

	*event = (struct table_event){ .cores = index->files[row->file].cores };
	snprintf(event->alias.name, sizeof(event->alias.name), "%s", index->names.data + row->name);
	if (result == 0 && fill_event(index, &entry, event, err) < 0)
		result = fail_at(index, row, 0, err);
	if (result == 0 && description) {
		text_clear(description);
		text_add(description, description_of(&entry));
		if (strcmp(field(&entry, "PEBS"), "2") == 0)
			text_add(description, " (must be precise)");
		result = description->failed ? fail_memory(err) : 0;
	}
	entry_free(&entry);
	return result;
}

int compat_matches(const char *compat, const char *pmu, struct error *err)
{
	char identifier[NAME_MAX + 1];
	const int found = pmu_read(identifier, sizeof(identifier), err, "%s/identifier", pmu);

	if (found < 0 && !is_shortage(err->code))
		return 0;
	return found > 0 ? pattern_matches(compat, identifier, err) : found;
}

static int match_compat(void *entry, const char *pmu, struct error *err)
{
	return compat_matches(field(entry, "Compat"), pmu, err);
}

static int fill_metric(const struct table_index *index, struct parsed_entry *entry,
		       struct text *out, struct error *err)
{
	char pmu[MAX_PMU_NAME + 1];
	const char *const strings[] = {
		field(entry, "MetricName"),
		pmu,
		field(entry, "MetricExpr"),
		field(entry, "MetricThreshold"),
		field(entry, "MetricGroup"),
		field(entry, "ScaleUnit"),
		field(entry, "MetricConstraint"),
		/* The long description names the event to sample. */
		*field(entry, "PublicDescription") ? field(entry, "PublicDescription")
						   : description_of(entry),
	};

	if (!*field(entry, "MetricExpr"))
		return fail(err, EINVAL, "%.60s has no MetricExpr", strings[0]);
	if (name_pmu(index, field(entry, "Unit"), pmu, err) < 0)
		return -1;
	const int applies = *field(entry, "Compat") ? pmus_for_each(match_compat, entry, err) : 1;
	for (size_t i = 0; applies > 0 && i < ARRAY_LEN(strings); i++)
		text_append(out, strings[i], strlen(strings[i]) + 1);
	return out->failed ? fail_memory(err) : applies;
}

int entry_metric(const struct table_index *index, const struct index_row *row, struct text *strings,
		 struct error *err)
{
	struct parsed_entry entry = { 0 };
	int result = entry_parse(index, row, &entry, err);

	if (result == 0 && (result = fill_metric(index, &entry, strings, err)) < 0)
		result = fail_at(index, row, 0, err);
	entry_free(&entry);
	return result;
}
