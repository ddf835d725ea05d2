#include "gpu/oa/sets.h"

#include "pmc/base/array.h"
#include "pmc/base/number.h"

#include <expat.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	CHUNK_BYTES = 64 << 10
};

#define WHERE_TO_GET                                                                               \
	"copy it from lib/i915/perf-configs (for xe, lib/xe/oa-configs) in "                       \
	"https://gitlab.freedesktop.org/drm/igt-gpu-tools"

struct loader {
	XML_Parser parser;
	struct oa_sets *sets;
	struct oa_set *set;		 /* the open <set>, or NULL if it is skipped */
	struct oa_register_block *block; /* the open <register_config>, or NULL */
	unsigned depth;
	struct error refusal;
};

static const char *attribute(const char **attributes, const char *name)
{
	for (; attributes[0]; attributes += 2)
		if (strcmp(attributes[0], name) == 0)
			return attributes[1];
	return "";
}

static int copy(char **to, const char **attributes, const char *name, struct error *err)
{
	*to = strdup(attribute(attributes, name));
	return *to ? 0 : fail_memory(err);
}

static bool consists_of(const char *string, const char *letters)
{
	return *string && !string[strspn(string, letters)];
}

/* Names become words in commands and in tables' headers. */
static int copy_name(char **to, const char **attributes, struct error *err)
{
	const char *name = attribute(attributes, "symbol_name");

	if (strlen(name) > OA_MAX_NAME ||
	    !consists_of(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"))
		return fail(err, EINVAL, "a symbol_name must be 1 to %d letters, digits and _",
			    OA_MAX_NAME);
	return copy(to, attributes, "symbol_name", err);
}

static int start_set(struct loader *loader, const char **attributes, struct error *err)
{
	struct oa_sets *sets = loader->sets;
	const char *format = attribute(attributes, "oa_format");
	const char *uuid = attribute(attributes, "hw_config_guid");

	if (*format && strcmp(format, "256B_GENERIC_NOA16") != 0)
		return 0;
	if (strlen(uuid) != OA_UUID_LENGTH || !consists_of(uuid, "0123456789abcdefABCDEF-"))
		return fail(err, EINVAL, "a set's hw_config_guid must be a UUID");
	if (!ARRAY_GROW(sets->items, sets->count))
		return fail_memory(err);
	struct oa_set *set = loader->set = &sets->items[sets->count++];
	*set = (struct oa_set){ 0 };
	if (copy_name(&set->name, attributes, err) < 0 ||
	    copy(&set->description, attributes, "name", err) < 0)
		return -1;
	return copy(&set->uuid, attributes, "hw_config_guid", err);
}

static int add_metric(struct oa_set *set, const char **attributes, struct error *err)
{
	const char *type = attribute(attributes, "data_type");

	if (strcmp(type, "uint64") != 0 && strcmp(type, "float") != 0)
		return fail(err, EINVAL, "a counter's data_type must be uint64 or float");
	if (set->metric_count == OA_MAX_METRICS)
		return fail(err, E2BIG, "%s has more than %d counters", set->name, OA_MAX_METRICS);
	if (oa_metric_find(set, attribute(attributes, "symbol_name")))
		return fail(err, EINVAL, "%s has two counters named %s", set->name,
			    attribute(attributes, "symbol_name"));
	if (!ARRAY_GROW(set->metrics, set->metric_count))
		return fail_memory(err);
	struct oa_metric_def *metric = &set->metrics[set->metric_count++];
	*metric = (struct oa_metric_def){ .is_float = strcmp(type, "float") == 0 };
	if (copy_name(&metric->name, attributes, err) < 0 ||
	    copy(&metric->description, attributes, "description", err) < 0 ||
	    copy(&metric->unit, attributes, "units", err) < 0 ||
	    copy(&metric->equation, attributes, "equation", err) < 0)
		return -1;
	return copy(&metric->availability, attributes, "availability", err);
}

static int start_block(struct loader *loader, const char **attributes, struct error *err)
{
	static const char *const types[] = {
		[OA_MUX] = "NOA", [OA_BOOLEAN] = "OA", [OA_FLEX] = "FLEX"
	};
	struct oa_set *set = loader->set;
	enum oa_register_kind kind = OA_MUX;

	while (strcmp(types[kind], attribute(attributes, "type")) != 0)
		if (++kind == OA_REGISTER_KINDS)
			return fail(err, EINVAL,
				    "a register_config's type must be NOA, OA or FLEX");
	if (!ARRAY_GROW(set->blocks, set->block_count))
		return fail_memory(err);
	loader->block = &set->blocks[set->block_count++];
	*loader->block = (struct oa_register_block){ .kind = kind };
	return copy(&loader->block->availability, attributes, "availability", err);
}

static int add_register(struct oa_register_block *block, const char **attributes, struct error *err)
{
	uint64_t address, value;

	if (!number_parse(attribute(attributes, "address"), 0, &address) ||
	    !number_parse(attribute(attributes, "value"), 0, &value) ||
	    (address | value) > UINT32_MAX)
		return fail(err, EINVAL, "a register needs an address and a value of 32 bits");
	if (!ARRAY_GROW(block->registers, block->count))
		return fail_memory(err);
	block->registers[block->count++] =
		(struct oa_register){ (uint32_t)address, (uint32_t)value };
	return 0;
}

static int take_element(struct loader *loader, const char *name, const char **attributes)
{
	struct error *err = &loader->refusal;

	if (loader->depth == 2 && strcmp(name, "set") == 0)
		return start_set(loader, attributes, err);
	if (loader->depth == 3 && loader->set && strcmp(name, "counter") == 0)
		return add_metric(loader->set, attributes, err);
	if (loader->depth == 3 && loader->set && strcmp(name, "register_config") == 0)
		return start_block(loader, attributes, err);
	if (loader->depth == 4 && loader->block && strcmp(name, "register") == 0)
		return add_register(loader->block, attributes, err);
	return 0;
}

static void start_element(void *context, const char *name, const char **attributes)
{
	struct loader *loader = context;

	loader->depth++;
	if (take_element(loader, name, attributes) < 0)
		XML_StopParser(loader->parser, XML_FALSE);
}

static void end_element(void *context, const char *name)
{
	struct loader *loader = context;

	(void)name;
	if (loader->depth == 2)
		loader->set = NULL;
	if (loader->depth == 3)
		loader->block = NULL;
	loader->depth--;
}

static int explain(const struct loader *loader, const char *path, struct error *err)
{
	const enum XML_Error code = XML_GetErrorCode(loader->parser);
	const bool ours = code == XML_ERROR_ABORTED;

	if (code == XML_ERROR_NO_MEMORY)
		return fail_memory(err);
	return fail(err, ours ? loader->refusal.code : EINVAL, "%s, line %lu: %s", path,
		    XML_GetCurrentLineNumber(loader->parser),
		    ours ? loader->refusal.text : XML_ErrorString(code));
}

static int parse_chunks(struct loader *loader, int fd, const char *path, struct error *err)
{
	ssize_t length;

	do {
		void *buffer = XML_GetBuffer(loader->parser, CHUNK_BYTES);

		if (!buffer)
			return fail_memory(err);
		length = read(fd, buffer, CHUNK_BYTES);
		if (length < 0)
			return fail_errno(err, "cannot read %s", path);
		if (XML_ParseBuffer(loader->parser, (int)length, length == 0) != XML_STATUS_OK)
			return explain(loader, path, err);
	} while (length > 0);
	if (!loader->sets->count)
		return fail(err, EINVAL, "%s holds no metric sets; " WHERE_TO_GET, path);
	return 0;
}

static int parse(struct oa_sets *sets, int fd, const char *path, struct error *err)
{
	struct loader loader = { .sets = sets };
	struct stat status;

	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
		return fail(err, EINVAL, "%s is not a plain file", path);
	if (status.st_size > OA_MAX_XML_MIB << 20)
		return fail(err, E2BIG, "%s is larger than %d MiB", path, OA_MAX_XML_MIB);
	loader.parser = XML_ParserCreate(NULL);
	if (!loader.parser)
		return fail_memory(err);
	XML_SetUserData(loader.parser, &loader);
	XML_SetElementHandler(loader.parser, start_element, end_element);
	const int result = parse_chunks(&loader, fd, path, err);
	XML_ParserFree(loader.parser);
	return result;
}

int oa_sets_load(struct oa_sets *sets, const char *directory, const struct oa_chip *chip,
		 struct error *err)
{
	char path[PATH_MAX + 32];

	*sets = (struct oa_sets){ 0 };
	if (!directory)
		return fail(err, EOPNOTSUPP,
			    "OA metrics need Intel's oa-%s.xml; " WHERE_TO_GET
			    " into a directory, and mount with -o oa-metrics=DIR",
			    chip->name);
	snprintf(path, sizeof(path), "%s/oa-%s.xml", directory, chip->name);
	const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0 && errno == ENOENT)
		return fail(err, ENOENT, "there is no %s; " WHERE_TO_GET, path);
	if (fd < 0)
		return fail_errno(err, "cannot open %s", path);
	const int result = parse(sets, fd, path, err);
	close(fd);
	if (result < 0)
		oa_sets_free(sets);
	return result;
}

static void free_set(struct oa_set *set)
{
	for (size_t i = 0; i < set->metric_count; i++) {
		free(set->metrics[i].name);
		free(set->metrics[i].description);
		free(set->metrics[i].unit);
		free(set->metrics[i].equation);
		free(set->metrics[i].availability);
	}
	for (size_t i = 0; i < set->block_count; i++) {
		free(set->blocks[i].availability);
		free(set->blocks[i].registers);
	}
	free(set->metrics);
	free(set->blocks);
	free(set->name);
	free(set->description);
	free(set->uuid);
}

void oa_sets_free(struct oa_sets *sets)
{
	for (size_t i = 0; i < sets->count; i++)
		free_set(&sets->items[i]);
	free(sets->items);
	*sets = (struct oa_sets){ 0 };
}

const struct oa_set *oa_sets_find(const struct oa_sets *sets, const char *name)
{
	for (size_t i = 0; i < sets->count; i++)
		if (strcasecmp(sets->items[i].name, name) == 0)
			return &sets->items[i];
	return NULL;
}

const struct oa_metric_def *oa_metric_find(const struct oa_set *set, const char *name)
{
	for (size_t i = 0; i < set->metric_count; i++)
		if (strcasecmp(set->metrics[i].name, name) == 0)
			return &set->metrics[i];
	return NULL;
}
