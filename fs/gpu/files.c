/* The files that only a GPU's bank has. */

#include "fs/file.h"
#include "gpu/clients.h"

#include <stdlib.h>

static bool is_gpu(const struct bank *bank)
{
	return source_is_gpu(bank_source(bank));
}

static void add_word(struct text *out, const char *word)
{
	text_add_printable(out, *word ? word : "-");
}

static void add_fact(const char *key, const char *value, void *out)
{
	text_printf(out, "%s ", key);
	add_word(out, value);
	text_add(out, "\n");
}

static int info_show(const struct view *view, struct text *out, struct error *err)
{
	(void)err;
	gpu_describe(bank_source(view->bank), add_fact, out);
	return 0;
}

static void add_number(struct text *out, uint64_t number)
{
	if (number == CLIENT_UNKNOWN)
		text_add(out, "-");
	else
		text_add_decimal(out, number);
	text_add(out, " ");
}

static int clients_show(const struct view *view, struct text *out, struct error *err)
{
	struct client_rows clients;

	if (gpu_clients(bank_source(view->bank), &view->caller, &clients, err) < 0)
		return -1;
	text_add(out, "pid client engine busy_ns capacity memory comm\n");
	for (size_t i = 0; i < clients.count; i++) {
		const struct client_row *row = &clients.rows[i];

		add_number(out, (uint64_t)row->pid);
		add_number(out, row->client);
		add_word(out, row->engine);
		text_add(out, " ");
		add_number(out, row->busy_ns);
		add_number(out, row->capacity);
		add_number(out, row->memory);
		add_word(out, row->comm);
		text_add(out, "\n");
	}
	free(clients.rows);
	return 0;
}

const struct file_type gpu_ctrdesc_file = { "ctrdesc", FILE_DESCRIPTION, is_gpu,
					    .show = ctrdesc_show };
const struct file_type gpu_events_file = { "events", FILE_DESCRIPTION, is_gpu,
					   .show = events_show };
const struct file_type gpu_info_file = { "info", FILE_DESCRIPTION, is_gpu, .show = info_show };
/* Anyone may read it, because it shows them only what is theirs. */
const struct file_type clients_file = { "clients", FILE_DESCRIPTION, is_gpu, .show = clients_show };
