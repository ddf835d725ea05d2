/* Which files each directory has. */

#include "fs/files/files.h"
#include "fs/profile/archive.h"
#include "fs/profile/baseline.h"
#include "fs/profile/samples.h"
#include "fs/tree/periods.h"
#include "pmc/base/array.h"

static const struct file_type *const root_files[] = {
	&ctrdesc_file, ALL_FORMATS(&events_file), &info_file, &errors_file,
	&ctl_file,     ALL_FORMATS(&stat_file),	  &prom_file, ALL_FORMATS(&metricdesc_file),
};

static const struct file_type *const banks_files[] = { &clone_file };

static const struct file_type *const bank_files[] = {
	&ctl_file,
	ALL_FORMATS(&stat_file),
	ALL_FORMATS(&percpu_file),
	&report_file,
	ALL_FORMATS(&watch_file),
	&wait_file,
	&trace_file,
	&profile_file,
	ALL_FORMATS(&hot_file),
	&flame_file,
	&diff_file,
	&pprof_file,
	&perf_data_file,
	&gpu_ctrdesc_file,
	ALL_FORMATS(&gpu_events_file),
	&gpu_info_file,
	ALL_FORMATS(&clients_file),
	&metricsets_file,
	&oa_file,
	&counts_file,
	ALL_FORMATS(&top_file),
};

static const struct file_type *const slot_files[] = { &count_file, &slot_ctl_file };

static const struct file_type *const period_files[PERIOD_FILES] = {
	&profile_file, ALL_FORMATS(&hot_file), &flame_file, &diff_file, &pprof_file,
};

static const struct archive_type archive_type = {
	archive_create, archive_sync,	 archive_destroy, packed_free,	  archive_record,
	archive_adopt,	baseline_record, baseline_adopt,  baseline_unref,
};

const struct file_index file_index = {
	.root = { root_files, ARRAY_LEN(root_files) },
	.banks = { banks_files, ARRAY_LEN(banks_files) },
	.bank = { bank_files, ARRAY_LEN(bank_files) },
	.slot = { slot_files, ARRAY_LEN(slot_files) },
	.period = { period_files, ARRAY_LEN(period_files) },
	.metric = &metric_file,
	.archive = &archive_type,
};
