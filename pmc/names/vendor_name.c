/* The vendors' names for events that libpfm4 has under others, for a machine without tables. */

#include "pmc/names/vendor.h"

#include "pmc/base/array.h"

#include <stdio.h>
#include <string.h>

#define ZEN_L2 "CORE_TO_L2_CACHEABLE_REQUEST_ACCESS_STATUS"

/* The first match applies. A name that ends in . or _ is a prefix, and the rest is kept. */
static const struct synonym {
	const char *vendor, *libpfm;
} synonyms[] = {
	/* Intel's events for the fixed counters */
	{ "inst_retired.any", "INSTRUCTION_RETIRED" },
	{ "cpu_clk_unhalted.thread", "UNHALTED_CORE_CYCLES" },
	{ "cpu_clk_unhalted.core", "UNHALTED_CORE_CYCLES" },
	{ "cpu_clk_unhalted.thread_any", "UNHALTED_CORE_CYCLES:t=1" },
	{ "cpu_clk_unhalted.ref_tsc", "UNHALTED_REFERENCE_CYCLES" },

	/* Intel's, where libpfm4 has other words */
	{ "cpu_clk_unhalted.thread_p_any", "CPU_CLK_UNHALTED:THREAD_P:t=1" },
	{ "idq_uops_not_delivered.cycles_0_uops_deliv.core",
	  "IDQ_UOPS_NOT_DELIVERED:CYCLES_0_UOPS_DELIV_CORE" },
	{ "mem_trans_retired.load_latency_gt_", "MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=" },

	/* AMD's mnemonics for Zen */
	{ "bp_de_redirect", "DECODER_OVERRIDE_BRANCH_PRED" },
	{ "bp_dyn_ind_pred", "DYNAMIC_INDIRECT_PREDICTIONS" },
	{ "bp_l1_tlb_fetch_hit.", "L1_ITLB_FETCH_HIT." },
	{ "bp_l1_tlb_miss_l2_tlb_hit", "L1_ITLB_MISS_L2_ITLB_HIT" },
	{ "bp_l1_tlb_miss_l2_tlb_miss.", "L1_ITLB_MISS_L2_ITLB_MISS." },
	{ "bp_l2_btb_correct", "L2_BTB_CORRECTION" },
	{ "de_dis_dispatch_token_stalls1.", "DISPATCH_RESOURCE_STALL_CYCLES_1." },
	{ "de_no_dispatch_per_slot.backend_stalls", "DISPATCH_STALLS_1:BE_STALLS" },
	{ "de_no_dispatch_per_slot.no_ops_from_frontend", "DISPATCH_STALLS_1:FE_NO_OPS" },
	{ "de_no_dispatch_per_slot.smt_contention", "DISPATCH_STALLS_1:SMT_CONTENTION" },
	{ "de_src_op_disp.all", "OPS_SOURCE_DISPATCHED_FROM_DECODER:DECODER:OPCACHE:LOOP_BUFFER" },
	{ "ex_div_busy", "DIV_CYCLES_BUSY_COUNT" },
	{ "ex_div_count", "DIV_OP_COUNT" },
	{ "ex_ret_brn", "RETIRED_BRANCH_INSTRUCTIONS" },
	{ "ex_ret_brn_far", "RETIRED_FAR_CONTROL_TRANSFERS" },
	{ "ex_ret_brn_ind_misp", "RETIRED_INDIRECT_BRANCH_INSTRUCTIONS_MISPREDICTED" },
	{ "ex_ret_brn_misp", "RETIRED_BRANCH_INSTRUCTIONS_MISPREDICTED" },
	{ "ex_ret_brn_tkn", "RETIRED_TAKEN_BRANCH_INSTRUCTIONS" },
	{ "ex_ret_brn_tkn_misp", "RETIRED_TAKEN_BRANCH_INSTRUCTIONS_MISPREDICTED" },
	{ "ex_ret_cond", "RETIRED_CONDITIONAL_BRANCH_INSTRUCTIONS" },
	{ "ex_ret_fused_instr", "RETIRED_FUSED_INSTRUCTIONS" },
	{ "ex_ret_ind_brch_instr", "RETIRED_INDIRECT_BRANCH_INSTRUCTIONS" },
	{ "ex_ret_instr", "RETIRED_INSTRUCTIONS" },
	{ "ex_ret_mmx_fp_instr.", "RETIRED_MMX_FP_INSTRUCTIONS." },
	{ "ex_ret_near_ret", "RETIRED_NEAR_RETURNS" },
	{ "ex_ret_near_ret_mispred", "RETIRED_NEAR_RETURNS_MISPREDICTED" },
	{ "ex_ret_ops", "RETIRED_OPS" },
	{ "ex_tagged_ibs_ops.", "TAGGED_IBS_OPS." },
	{ "fp_disp_faults.", "FP_DISPATCH_FAULTS." },
	{ "fp_ret_sse_avx_ops.", "RETIRED_SSE_AVX_FLOPS." },
	{ "fp_retired_ser_ops.", "RETIRED_SERIALIZING_OPS." },
	{ "ic_cache_fill_l2", "INSTRUCTION_CACHE_REFILLS_FROM_L2" },
	{ "ic_cache_fill_sys", "INSTRUCTION_CACHE_REFILLS_FROM_SYSTEM" },
	{ "ic_tag_hit_miss.all_instruction_cache_accesses", "IC_TAG_HIT_MISS:ALL_IC_ACCESS" },
	{ "ic_tag_hit_miss.instruction_cache_hit", "IC_TAG_HIT_MISS:IC_HIT" },
	{ "ic_tag_hit_miss.instruction_cache_miss", "IC_TAG_HIT_MISS:IC_MISS" },
	{ "l2_cache_req_stat.ic_dc_hit_in_l2",
	  ZEN_L2 ":IC_FILL_HIT_S:IC_FILL_HIT_X:LS_RD_BLK_X:LS_RD_BLK_L_HIT_S:LS_RD_BLK_L_HIT_X"
		 ":LS_RD_BLK_C_S" },
	{ "l2_cache_req_stat.ic_dc_miss_in_l2", ZEN_L2 ":IC_FILL_MISS:LS_RD_BLK_C" },
	{ "l2_cache_req_stat.", ZEN_L2 "." },
	{ "l2_request_g1.", "REQUESTS_TO_L2_GROUP1." },
	{ "ls_alloc_mab_count", "ALLOC_MAB_COUNT" },
	{ "ls_any_fills_from_sys.", "ANY_DATA_CACHE_FILLS_FROM_SYSTEM." },
	{ "ls_bad_status2.", "BAD_STATUS_2." },
	{ "ls_dmnd_fills_from_sys.", "DEMAND_DATA_CACHE_FILLS_FROM_SYSTEM." },
	{ "ls_hw_pf_dc_fills.", "HARDWARE_PREFETCH_DATA_CACHE_FILLS." },
	{ "ls_inef_sw_pref.", "INEFFECTIVE_SOFTWARE_PREFETCH." },
	{ "ls_int_taken", "INTERRUPT_TAKEN" },
	{ "ls_l1_d_tlb_miss.", "L1_DTLB_MISS." },
	{ "ls_locks.", "RETIRED_LOCK_INSTRUCTIONS." },
	{ "ls_misal_loads.", "MISALIGNED_LOADS." },
	{ "ls_not_halted_cyc", "CYCLES_NOT_IN_HALT" },
	{ "ls_ret_cl_flush", "RETIRED_CLFLUSH_INSTRUCTIONS" },
	{ "ls_ret_cpuid", "RETIRED_CPUID_INSTRUCTIONS" },
	{ "ls_smi_rx", "SMI_RECEIVED" },
	{ "ls_stlf", "STORE_TO_LOAD_FORWARD" },
	{ "ls_sw_pf_dc_fills.", "SOFTWARE_PREFETCH_DATA_CACHE_FILLS." },
	{ "op_cache_hit_miss.all_op_cache_accesses", "OP_CACHE_HIT_MISS:ALL_OC_ACCESS" },
	{ "op_cache_hit_miss.op_cache_hit", "OP_CACHE_HIT_MISS:OC_HIT" },
	{ "op_cache_hit_miss.op_cache_miss", "OP_CACHE_HIT_MISS:OC_MISS" },
};

/* libpfm4 joins the words of ocr.REQUEST.RESPONSE into one unit mask. */
static bool join_ocr(const char *name, char *translated, size_t size)
{
	if (strncasecmp(name, "ocr.", strlen("ocr.")) != 0)
		return false;
	snprintf(translated, size, "%s", name);
	for (char *at = translated + strlen("ocr."); *at && *at != ':'; at++)
		if (*at == '.')
			*at = '_';
	return true;
}

bool vendor_translate(const char *name, char *translated, size_t size)
{
	for (size_t i = 0; i < ARRAY_LEN(synonyms); i++) {
		const size_t length = strlen(synonyms[i].vendor);

		if (strncasecmp(name, synonyms[i].vendor, length) == 0 &&
		    (strchr("._", name[length - 1]) || name[length] == '\0' ||
		     name[length] == ':')) {
			snprintf(translated, size, "%s%s", synonyms[i].libpfm, name + length);
			return true;
		}
	}
	return join_ocr(name, translated, size);
}
