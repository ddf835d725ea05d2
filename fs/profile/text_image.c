#include "fs/profile/text_image.h"

#include "fs/profile/samples.h"
#include "pmc/base/array.h"

struct text_image {
	struct image image;
	struct text text;
};

static void text_image_read(const struct image *image, char *buffer, uint64_t offset, size_t length)
{
	if (length)
		memcpy(buffer, CONTAINER_OF(image, struct text_image, image)->text.data + offset,
		       length);
}

static void text_image_destroy(struct image *image)
{
	struct text_image *whole = CONTAINER_OF(image, struct text_image, image);

	text_free(&whole->text);
	free(whole);
}

struct image *text_image(struct text *text, int result, uint64_t max_bytes, struct error *err)
{
	const uint64_t bytes = sizeof(struct text_image) + text->length;

	if (result == 0)
		result = text->failed ? fail_memory(err) : check_bytes(bytes, max_bytes, err);
	struct text_image *whole = result == 0 ? allocate(sizeof(*whole), err) : NULL;
	if (!whole) {
		text_free(text);
		return NULL;
	}
	whole->image = (struct image){ text->length, text_image_read, text_image_destroy,
				       .own_bytes = bytes };
	whole->text = *text;
	*text = (struct text){ 0 };
	return &whole->image;
}
