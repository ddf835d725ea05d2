#include "gpu/oa/recording.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	RECORD_VERSION = 65536,
	RECORD_DEVICE,
	RECORD_TOPOLOGY,
	RECORD_CLOCKS,
};

struct device_record {
	uint64_t timestamp_hz;
	uint32_t id, revision, min_hz, max_hz, engine_class, engine_instance, format;
	char set[256], uuid[40];
	uint32_t pad;
};

struct oa_record {
	uint32_t type;
	const uint8_t *payload;
	size_t size;
};

/* Makes sure that the buffer holds the first `size` bytes of the next record. */
static int fill_buffer(struct oa_recording_reader *reader, size_t size, struct error *err)
{
	const struct oa_recording *recording = reader->recording;
	const size_t left = (size_t)(recording->size - reader->offset);

	if (reader->held >= size)
		return 0;
	const ssize_t length = pread(recording->fd, reader->buffer,
				     MIN(left, sizeof(reader->buffer)), reader->offset);
	if (length < 0)
		return fail_errno(err, "cannot read the recording");
	reader->start = 0;
	reader->held = (size_t)length;
	if (reader->held < size)
		return fail(err, EINVAL, "the recording is truncated in the record at byte %jd",
			    (intmax_t)reader->offset);
	return 0;
}

/* Returns 1, 0 at the end, or -1. */
static int next_record(struct oa_recording_reader *reader, struct oa_record *record,
		       struct error *err)
{
	struct oa_record_header header;

	if (reader->offset == reader->recording->size)
		return 0;
	if (fill_buffer(reader, sizeof(header), err) < 0)
		return -1;
	memcpy(&header, reader->buffer + reader->start, sizeof(header));
	if (reader->offset == 0 && header.type != RECORD_VERSION)
		return fail(err, EINVAL, "this is not a file from i915-perf-recorder");
	if (header.size < sizeof(header) ||
	    (header.type == OA_RECORD_REPORT && header.size != sizeof(header) + OA_REPORT_BYTES))
		return fail(err, EINVAL, "the record at byte %jd cannot have a size of %u",
			    (intmax_t)reader->offset, header.size);
	if (fill_buffer(reader, header.size, err) < 0)
		return -1;
	*record = (struct oa_record){ header.type, reader->buffer + reader->start + sizeof(header),
				      header.size - sizeof(header) };
	reader->offset += header.size;
	reader->start += header.size;
	reader->held -= header.size;
	return 1;
}

int oa_recording_next(struct oa_recording_reader *reader, struct oa_span *delta, struct error *err)
{
	struct oa_record record;
	int more;

	reader->decoder.chip = reader->recording->device.chip;
	while ((more = next_record(reader, &record, err)) > 0)
		if (oa_decode(&reader->decoder, record.type, record.payload, delta))
			return 1;
	return more < 0 ? -1 : oa_decode_end(&reader->decoder, delta);
}

static int take_version(const struct oa_record *record, struct error *err)
{
	uint32_t version = 0;

	memcpy(&version, record->payload, MIN(record->size, sizeof(version)));
	if (version != 1)
		return fail(err, EOPNOTSUPP, "the recording has version %u, and only 1 is known",
			    version);
	return 0;
}

static int take_device(struct oa_recording *recording, const struct oa_record *record,
		       struct error *err)
{
	struct device_record given;

	if (recording->device.chip || record->size != sizeof(given))
		return fail(err, EINVAL, "the recording's device record is repeated or misshapen");
	memcpy(&given, record->payload, sizeof(given));
	const struct oa_chip *chip = oa_chip_find(given.id);
	if (!chip)
		return fail(err, EOPNOTSUPP, "no OA metrics are known for device 0x%04x", given.id);
	if (given.format != chip->format)
		return fail(err, EOPNOTSUPP,
			    "the reports have format %u, and only %u is known for %s", given.format,
			    chip->format, chip->name);
	if (!given.timestamp_hz || given.timestamp_hz > UINT32_MAX)
		return fail(err, EINVAL, "the recording's timestamp frequency is impossible");
	recording->device = (struct oa_device){ .chip = chip,
						.id = given.id,
						.revision = given.revision,
						.timestamp_hz = given.timestamp_hz,
						.min_hz = given.min_hz,
						.max_hz = given.max_hz };
	memcpy(recording->set, given.set, sizeof(recording->set) - 1);
	memcpy(recording->uuid, given.uuid, sizeof(recording->uuid) - 1);
	return 0;
}

static int take_record(struct oa_recording *recording, struct oa_decoder *decoder,
		       const struct oa_record *record, struct error *err)
{
	struct oa_span delta;

	if (record->type == RECORD_VERSION)
		return take_version(record, err);
	if (record->type == RECORD_DEVICE)
		return take_device(recording, record, err);
	if (!recording->device.chip)
		return fail(err, EINVAL, "the recording does not start with its device");
	if (record->type == RECORD_TOPOLOGY)
		return oa_device_set_topology(&recording->device, record->payload, record->size,
					      err);
	decoder->chip = recording->device.chip;
	if (!oa_decode(decoder, record->type, record->payload, &delta))
		return 0;
	if (delta.gap)
		recording->gap_ticks += delta.sums[OA_TIME];
	else
		oa_span_extend(&recording->whole, &delta);
	return 0;
}

static int scan_recording(struct oa_recording *recording, struct error *err)
{
	struct oa_recording_reader reader = { .recording = recording };
	struct oa_record record = { 0 };
	int more;

	while ((more = next_record(&reader, &record, err)) > 0)
		if (take_record(recording, &reader.decoder, &record, err) < 0)
			return -1;
	if (more < 0)
		return -1;
	if (record.type != RECORD_CLOCKS)
		return fail(err, EINVAL,
			    "the recording is truncated before its closing timestamps; "
			    "stop i915-perf-recorder with Ctrl-C");
	if (!recording->device.eu_count)
		return fail(err, EINVAL, "the recording has no topology");
	if (!recording->whole.sums[OA_TIME])
		return fail(err, EINVAL,
			    "the recording is truncated, or too short to hold two reports");
	return 0;
}

static int load(struct oa_recording *recording, const char *path, struct error *err)
{
	struct stat status;

	recording->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (recording->fd < 0 || fstat(recording->fd, &status) < 0)
		return fail_errno(err, "cannot open the recording");
	if (!S_ISREG(status.st_mode))
		return fail(err, EINVAL, "a recording must be a plain file");
	recording->size = status.st_size;
	return scan_recording(recording, err);
}

struct oa_recording *oa_recording_open(const char *path, struct error *err)
{
	struct oa_recording *recording = allocate(sizeof(*recording), err);
	struct error cause;

	if (!recording)
		return NULL;
	if (load(recording, path, &cause) == 0)
		return recording;
	error_set(err, cause.code, "%s: %s", path, cause.text);
	oa_recording_close(recording);
	return NULL;
}

void oa_recording_close(struct oa_recording *recording)
{
	if (recording && recording->fd >= 0)
		close(recording->fd);
	free(recording);
}

uint64_t oa_recording_ticks(const struct oa_recording *recording, uint64_t ticks)
{
	return recording->device.chip->format == OA_FORMAT_ALCHEMIST ? ticks / 2 : ticks;
}
