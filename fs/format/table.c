#include "fs/format/table.h"

enum {
	MAX_PADDING = 48
};

/* A memset of constant size is inlined, so write the most and keep only what is needed. */
static void pad(struct text *out, size_t start, size_t width)
{
	const size_t length = out->length, used = length - start;
	const size_t padded = start + 1 + (used < width && width < MAX_PADDING ? width : used);

	if (out->capacity - length <= MAX_PADDING && !text_reserve(out, MAX_PADDING))
		return;
	char *data = out->data;
	out->length = padded;
	memset(data + length, ' ', MAX_PADDING);
	data[padded] = '\0';
}

bool table_number(struct table *table, const char *name, size_t width, bool known)
{
	struct text *out = table->out;
	const bool is_first = table->column++ == 0;

	if (table->format == FORMAT_JSON)
		text_printf(out, "%c\"%s\":", is_first ? '{' : ',', name);
	else if (!is_first && table->format == FORMAT_CSV)
		text_add(out, ",");
	else if (!is_first)
		pad(out, table->cell_start, table->cell_width);
	table->cell_start = out->length;
	table->cell_width = width;
	if (table->in_header)
		text_add(out, name);
	else if (!known && table->format == FORMAT_TEXT)
		text_add(out, "-");
	else if (!known && table->format == FORMAT_JSON)
		text_add(out, "null");
	return known && !table->in_header;
}

void table_integer(struct table *table, const char *name, size_t width, bool known, uint64_t number)
{
	if (table_number(table, name, width, known))
		text_add_decimal(table->out, number);
}

void table_fixed(struct table *table, const char *name, size_t width, bool known, uint64_t number,
		 unsigned decimals)
{
	char fraction[] = ".123456789";

	if (!table_number(table, name, width, known))
		return;
	for (unsigned i = decimals; i > 0; i--, number /= 10)
		fraction[i] = (char)('0' + number % 10);
	text_add_decimal(table->out, number);
	text_append(table->out, fraction, 1 + decimals);
}

/* Invalid UTF-8 would make a parser reject the whole file. */
void string_escape(struct text *out, const char *string)
{
	while (*string) {
		size_t run = 0;

		while (string[run] >= ' ' && string[run] <= '~' && string[run] != '"' &&
		       string[run] != '\\')
			run++;
		for (size_t length; string[run] != '"' && string[run] != '\\' &&
				    (length = printable_length(string + run));)
			run += length;
		text_append(out, string, run);
		string += run;
		if (*string == '\n')
			text_add(out, "\\n");
		else if (*string == '"' || *string == '\\')
			text_printf(out, "\\%c", *string);
		else if (*string)
			text_printf(out, "\\\\x%02x", (unsigned char)*string);
		string += *string != '\0';
	}
}

/* An apostrophe keeps a spreadsheet from taking the text that follows for a formula. */
static void guard_formula(struct text *out, const char *string, const char *skipped)
{
	const char first = string[strspn(string, skipped)];

	text_add(out, first && strchr("=+-@", first) ? "'" : "");
}

/*
 * A spreadsheet that splits at semicolons, as in many locales, misses the opening quote. It starts
 * a cell after each semicolon or newline, and drops a doubled quote there.
 */
static void add_csv(struct text *out, const char *string)
{
	const char *quote = strpbrk(string, "\",;\n") ? "\"" : "";

	text_add(out, quote);
	guard_formula(out, string, " \n");
	for (size_t length; *string; string += length ? length : 1) {
		length = *string == '\n' ? 1 : printable_length(string);
		if (length == 0)
			text_printf(out, "\\x%02x", (unsigned char)*string);
		text_append(out, string, length);
		text_add(out, *string == '"' ? "\"" : "");
		if (*string == ';' || *string == '\n')
			guard_formula(out, string + 1, " \"");
	}
	text_add(out, quote);
}

void table_heading(struct text *out, enum table_format format, const char *name)
{
	(format == FORMAT_JSON	? string_escape
	 : format == FORMAT_CSV ? add_csv
				: text_add)(out, name);
}

void table_string(struct table *table, const char *name, size_t width, const char *string,
		  enum table_blanks blanks)
{
	struct text *out = table->out;

	if (!table_number(table, name, width, string && *string))
		return;
	if (table->format == FORMAT_JSON) {
		text_add(out, "\"");
		string_escape(out, string);
		text_add(out, "\"");
	} else if (table->format == FORMAT_CSV) {
		add_csv(out, string);
	} else {
		text_add_field(out, string, blanks == BLANKS_ESCAPED ? ' ' : '\0');
		for (size_t i = table->cell_start;
		     blanks == BLANKS_TO_UNDERSCORES && i < out->length; i++)
			if (out->data[i] == ' ')
				out->data[i] = '_';
	}
}

void table_row(struct table *table, const void *row)
{
	static const char *const ends[] = {
		[FORMAT_TEXT] = "\n", [FORMAT_JSON] = "}\n", [FORMAT_CSV] = "\r\n"
	};

	table->column = 0;
	table->columns(table, row);
	text_add(table->out, ends[table->format]);
}

void table_header(struct table *table, const void *blank)
{
	if (table->format == FORMAT_JSON)
		return;
	table->in_header = true;
	table_row(table, blank);
	table->in_header = false;
}
