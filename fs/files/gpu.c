/* The files that only a GPU's bank has. */

#include "gpu/gpu.h"
#include "fs/files/files.h"
#include "fs/format/table.h"
#include "gpu/card/card.h"
#include "gpu/card/clients.h"
#include "gpu/card/workqueue.h"
#include "gpu/oa/equation.h"
#include "gpu/oa/table.h"
#include "pmc/base/array.h"

#include <stdio.h>
#include <stdlib.h>

static bool is_gpu(const struct bank *bank)
{
	return source_is_gpu(bank_source(bank)) || bank_source(bank) == &unknown_card;
}

static void add_fact(struct text *out, const char *key, const char *value)
{
	text_printf(out, "%s ", key);
	text_add_printable(out, *value ? value : "-");
	text_add(out, "\n");
}

static void add_facts(struct text *out, const struct gpu_identity *gpu,
		      const struct gpu_facts *facts)
{
	static const char *const states[] = {
		[CARD_AWAKE] = "awake", [CARD_ASLEEP] = "asleep", [CARD_GONE] = "gone"
	};
	const struct identity *identity = &gpu->device;
	char id[24] = "", drm[16] = "";

	if (identity->vendor)
		snprintf(id, sizeof(id), "%04x:%04x", identity->vendor, identity->device);
	if (facts->number >= 0)
		snprintf(drm, sizeof(drm), "card%d", facts->number);
	add_fact(out, "driver", identity->driver);
	add_fact(out, "pci_slot", identity->slot);
	add_fact(out, "pci_id", id);
	add_fact(out, "drm", drm);
	add_fact(out, "pmu", facts->pmu);
	add_fact(out, "state", states[facts->state]);
	add_fact(out, "presets", "default");
	add_fact(out, "model", gpu->names.model);
	add_fact(out, "uuid", gpu->names.uuid);
}

static const struct limit card_limits[] = {
	{ "max_read_wait_s", WORKQUEUE_READ_LIMIT_S },
	{ "max_setup_wait_s", WORKQUEUE_SETUP_LIMIT_S },
	{ "max_client_engines", MAX_CLIENT_ENGINES },
	{ "max_nvml_processes", MAX_NVML_PROCESSES },
	{ "max_gpu_instances", MAX_GPU_INSTANCES },
};

static const struct limit oa_limits[] = {
	{ "max_oa_xml_bytes", OA_MAX_XML_MIB << 20 },
	{ "max_oa_metrics", OA_MAX_METRICS },
	{ "max_oa_name_bytes", OA_MAX_NAME },
	{ "max_oa_equation_bytes", OA_MAX_EQUATION },
	{ "max_oa_equation_depth", OA_MAX_DEPTH },
	{ "max_oa_waiting_rows", OA_MAX_WAITING_ROWS },
};

static int info_show(const struct view *view, struct text *out, struct error *err)
{
	struct source *source = bank_source(view->bank);
	struct gpu_facts facts;

	if (gpu_describe(source, &facts, err) < 0)
		return -1;
	const struct gpu_identity gpu = gpu_identity(source);
	add_facts(out, &gpu, &facts);
	limits_print(out, card_limits, ARRAY_LEN(card_limits));
	if (gpu_oa_unit(source))
		limits_print(out, oa_limits, ARRAY_LEN(oa_limits));
	return 0;
}

static void client_number(struct table *table, const char *name, uint64_t number)
{
	table_integer(table, name, 0, number != CLIENT_UNKNOWN, number);
}

static void client_columns(struct table *table, const void *data)
{
	const struct client_row *row = data;

	table_integer(table, "pid", 0, true, (uint64_t)row->pid);
	client_number(table, "client", row->client);
	table_string(table, "engine", 0, row->engine, BLANKS_KEPT);
	client_number(table, "busy_ns", row->busy_ns);
	client_number(table, "capacity", row->capacity);
	client_number(table, "memory", row->memory);
	client_number(table, "vram", row->vram);
	client_number(table, "system_memory", row->system_memory);
	client_number(table, "load", row->load);
	client_number(table, "gpu_instance", row->gpu_instance);
	table_string(table, "comm", 0, row->comm, BLANKS_KEPT);
}

static int clients_show(const struct view *view, struct text *out, struct error *err)
{
	struct table table = { client_columns, out, .format = view->format };
	struct client_rows clients;

	if (gpu_clients(bank_source(view->bank), &view->caller, &clients, err) < 0)
		return -1;
	table_header(&table, &(struct client_row){ 0 });
	for (size_t i = 0; i < clients.count; i++)
		table_row(&table, &clients.rows[i]);
	free(clients.rows);
	return 0;
}

const struct file_type gpu_ctrdesc_file = { "ctrdesc", FILE_DESCRIPTION, is_gpu,
					    .show = ctrdesc_show };
const struct file_type gpu_events_file = { "events", FILE_DESCRIPTION, is_gpu,
					   .show = events_show };
const struct file_type gpu_info_file = { "info", FILE_DESCRIPTION, is_gpu, .show = info_show };
/* World-readable, since gpu_clients shows a user only that user's processes. */
const struct file_type clients_file = { "clients", FILE_DESCRIPTION, is_gpu, .show = clients_show };
