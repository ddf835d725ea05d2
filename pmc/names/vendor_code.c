/*
 * The vendors' codes for names that libpfm4 4.13 lacks or gets wrong. perf's tables come first, so
 * these serve libpfm4's spellings, and keep released names working on a machine without tables.
 * Add only what libpfm4 encodes wrongly.
 */

#include "pmc/base/array.h"
#include "pmc/names/vendor.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define HASWELLS " hsw hsw_ep bdw bdw_ep "
#define SKYLAKES " skl skx clx "
#define ANY_INTEL " ix86arch "
#define ZEN3 " amd64_fam19h_zen3 "

static const struct {
	const char *models; /* libpfm4's names for them, each between blanks */
	const char *name;
	uint64_t config, config1;
} codes[] = {
	/* Encoded as another event */
	{ " glm ", "cpu_clk_unhalted.core_p", 0x3c, 0 },
	{ " glm slm tmt ", "cpu_clk_unhalted.ref", 0x300, 0 },
	{ " knl knm ", "page_walks.d_side_walks", 0x40105, 0 },
	{ " knl knm ", "page_walks.i_side_walks", 0x40205, 0 },
	{ " knl knm ", "page_walks.walks", 0x40305, 0 },
	{ " nhm nhm_ex ", "macro_insts.fusions_decoded", 0x1a6, 0 },
	{ " snb snb_ep ", "br_inst_retired.all_branches", 0xc4, 0 },
	{ " snb snb_ep ", "br_misp_retired.all_branches", 0xc5, 0 },
	{ " ivb_ep ", "mem_load_uops_llc_miss_retired.local_dram", 0x3d3, 0 },
	{ " ivb ivb_ep ", "move_elimination.int_eliminated", 0x158, 0 },
	{ " ivb ivb_ep ", "move_elimination.int_not_eliminated", 0x458, 0 },
	{ HASWELLS, "l2_rqsts.code_rd_hit", 0xc424, 0 },
	{ HASWELLS, "l2_rqsts.demand_data_rd_hit", 0xc124, 0 },
	{ HASWELLS, "l2_rqsts.l2_pf_hit", 0xd024, 0 },
	{ HASWELLS, "l2_rqsts.l2_pf_miss", 0x3024, 0 },
	{ HASWELLS, "l2_rqsts.rfo_hit", 0xc224, 0 },
	{ HASWELLS, "uops_retired.total_cycles", 0x108001c2, 0 },
	{ SKYLAKES, "uops_retired.stall_cycles", 0x18002c2, 0 },
	{ SKYLAKES, "uops_retired.total_cycles", 0x108002c2, 0 },
	{ " icl icx ", "mem_load_misc_retired.uc", 0x4d4, 0 },
	{ " icl icx spr ", "topdown.backend_bound_slots", 0x2a4, 0 },
	{ " icl icx spr ", "topdown.br_mispredict_slots", 0x8a4, 0 },
	{ " spr ", "topdown.bad_spec_slots", 0x4a4, 0 },
	{ " spr ", "topdown.memory_bound_slots", 0x10a4, 0 },
	{ " spr ", "arith.idiv_active", 0x10008b0, 0 },
	{ " spr ", "arith.int_divider_active", 0x10008b0, 0 },
	{ " spr ", "exe.amx_busy", 0x2b7, 0 },
	{ " spr ", "int_misc.unknown_branch_cycles", 0x40ad, 0x7 },
	{ " spr ", "l2_rqsts.miss", 0x3f24, 0 },
	{ " spr ", "l2_rqsts.references", 0xff24, 0 },
	{ " spr ", "mem_trans_retired.store_sample", 0x2cd, 0 },
	{ " spr ", "uops_retired.ms", 0x4c2, 0x8 },
	{ " tmt ", "ocr.demand_data_rd_l3_miss", 0x1b7, 0x2184000001 },
	{ " tmt ", "ocr.demand_rfo_l3_miss", 0x1b7, 0x2184000002 },

	/* Architectural, and so good on cores that are newer than libpfm4 */
	{ ANY_INTEL, "br_inst_retired.all_branches", 0xc4, 0 },
	{ ANY_INTEL, "br_misp_retired.all_branches", 0xc5, 0 },
	{ ANY_INTEL, "cpu_clk_unhalted.thread_p", 0x3c, 0 },
	{ ANY_INTEL, "inst_retired.any_p", 0xc0, 0 },
	{ ANY_INTEL, "longest_lat_cache.miss", 0x412e, 0 },
	{ ANY_INTEL, "longest_lat_cache.reference", 0x4f2e, 0 },
	{ ANY_INTEL, "unhalted_reference_cycles", 0x300, 0 },

	/* Missing, or under other words */
	{ SKYLAKES, "br_inst_retired.all_branches_pebs", 0x4c4, 0 },
	{ SKYLAKES, "br_inst_retired.cond_ntaken", 0x10c4, 0 },
	{ SKYLAKES, "br_misp_retired.all_branches_pebs", 0x4c5, 0 },
	{ SKYLAKES, "dsb2mite_switches.count", 0x1ab, 0 },
	{ SKYLAKES, "frontend_retired.latency_ge_1", 0x1c6, 0x400106 },
	{ SKYLAKES, "frontend_retired.latency_ge_128", 0x1c6, 0x408006 },
	{ SKYLAKES, "frontend_retired.latency_ge_16", 0x1c6, 0x401006 },
	{ SKYLAKES, "frontend_retired.latency_ge_2", 0x1c6, 0x400206 },
	{ SKYLAKES, "frontend_retired.latency_ge_256", 0x1c6, 0x410006 },
	{ SKYLAKES, "frontend_retired.latency_ge_2_bubbles_ge_1", 0x1c6, 0x100206 },
	{ SKYLAKES, "frontend_retired.latency_ge_2_bubbles_ge_2", 0x1c6, 0x200206 },
	{ SKYLAKES, "frontend_retired.latency_ge_2_bubbles_ge_3", 0x1c6, 0x300206 },
	{ SKYLAKES, "frontend_retired.latency_ge_32", 0x1c6, 0x402006 },
	{ SKYLAKES, "frontend_retired.latency_ge_4", 0x1c6, 0x400406 },
	{ SKYLAKES, "frontend_retired.latency_ge_512", 0x1c6, 0x420006 },
	{ SKYLAKES, "frontend_retired.latency_ge_64", 0x1c6, 0x404006 },
	{ SKYLAKES, "frontend_retired.latency_ge_8", 0x1c6, 0x400806 },
	{ SKYLAKES, "hle_retired.aborted_timer", 0x10c8, 0 },
	{ SKYLAKES, "idq.dsb_cycles", 0x1000879, 0 },
	{ SKYLAKES, "idq.mite_cycles", 0x1000479, 0 },
	{ SKYLAKES, "idq.ms_cycles", 0x1003079, 0 },
	{ SKYLAKES, "idq.ms_dsb_cycles", 0x1001079, 0 },
	{ SKYLAKES, "idq_uops_not_delivered.cycles_le_1_uop_deliv.core", 0x300019c, 0 },
	{ SKYLAKES, "idq_uops_not_delivered.cycles_le_2_uop_deliv.core", 0x200019c, 0 },
	{ SKYLAKES, "idq_uops_not_delivered.cycles_le_3_uop_deliv.core", 0x100019c, 0 },
	{ SKYLAKES, "inst_decoded.decoders", 0x155, 0 },
	{ SKYLAKES, "inst_retired.nop", 0x2c0, 0 },
	{ SKYLAKES, "inst_retired.total_cycles_ps", 0xa8001c0, 0 },
	{ " skl ", "l2_lines_out.useless_pref", 0x4f2, 0 },
	{ SKYLAKES, "offcore_requests_outstanding.cycles_with_data_rd", 0x1000860, 0 },
	{ SKYLAKES, "offcore_response", 0x1b7, 0 },
	{ SKYLAKES, "rtm_retired.aborted_timer", 0x10c9, 0 },
	{ SKYLAKES, "tx_mem.hle_elision_buffer_full", 0x4054, 0 },
	{ SKYLAKES, "uops_executed.cycles_ge_1_uop_exec", 0x10001b1, 0 },
	{ SKYLAKES, "uops_executed.cycles_ge_2_uops_exec", 0x20001b1, 0 },
	{ SKYLAKES, "uops_executed.cycles_ge_3_uops_exec", 0x30001b1, 0 },
	{ SKYLAKES, "uops_executed.cycles_ge_4_uops_exec", 0x40001b1, 0 },
	{ SKYLAKES, "uops_retired.macro_fused", 0x4c2, 0 },
	{ " spr ", "exe_activity.exe_bound_0_ports", 0x80a6, 0 },
	{ " spr ", "l1d.hwpf_miss", 0x2051, 0 },
	{ " spr ", "l2_request.all", 0xff24, 0 },
	{ " spr ", "l2_request.miss", 0x3f24, 0 },
	{ " spr ", "l2_rqsts.all_hwpf", 0xf024, 0 },
	{ " spr ", "l2_rqsts.hwpf_miss", 0x3024, 0 },
	{ " spr ", "rs_empty.count", 0x18407a5, 0 },
	{ " spr ", "rs_empty.cycles", 0x7a5, 0 },
	{ ZEN3, "all_data_cache_accesses", 0x729, 0 },
	{ ZEN3, "all_tlbs_flushed", 0xff78, 0 },
	{ ZEN3, "bp_l1_btb_correct", 0x8a, 0 },
	{ ZEN3, "bp_l1_tlb_fetch_hit", 0xff94, 0 },
	{ ZEN3, "bp_l1_tlb_miss_l2_tlb_miss", 0xff85, 0 },
	{ ZEN3, "bp_l1_tlb_miss_l2_tlb_miss.coalesced_4k", 0x885, 0 },
	{ ZEN3, "bp_snp_re_sync", 0x86, 0 },
	{ ZEN3, "bp_tlb_rel", 0x99, 0 },
	{ ZEN3, "de_dis_cops_from_decoder.disp_op_type.any_fp_dispatch", 0x4ab, 0 },
	{ ZEN3, "de_dis_cops_from_decoder.disp_op_type.any_integer_dispatch", 0x8ab, 0 },
	{ ZEN3, "de_dis_dispatch_token_stalls1.fp_sch_rsrc_stall", 0x40ae, 0 },
	{ ZEN3, "de_dis_dispatch_token_stalls1.int_sched_misc_token_stall", 0x8ae, 0 },
	{ ZEN3, "de_dis_dispatch_token_stalls1.taken_brnch_buffer_rsrc", 0x10ae, 0 },
	{ ZEN3, "de_dis_dispatch_token_stalls2.agsq_token_stall", 0x10af, 0 },
	{ ZEN3, "de_dis_dispatch_token_stalls2.int_sch0_token_stall", 0x1af, 0 },
	{ ZEN3, "de_dis_dispatch_token_stalls2.int_sch1_token_stall", 0x2af, 0 },
	{ ZEN3, "de_dis_dispatch_token_stalls2.int_sch2_token_stall", 0x4af, 0 },
	{ ZEN3, "de_dis_dispatch_token_stalls2.int_sch3_token_stall", 0x8af, 0 },
	{ ZEN3, "de_dis_dispatch_token_stalls2.retire_token_stall", 0x20af, 0 },
	{ ZEN3, "de_dis_uop_queue_empty_di0", 0xa9, 0 },
	{ ZEN3, "ex_ret_brn_resync", 0xc7, 0 },
	{ ZEN3, "ex_ret_msprd_brnch_instr_dir_msmtch", 0x1000000c7, 0 },
	{ ZEN3, "fp_num_mov_elim_scal_op.opt_potential", 0x404, 0 },
	{ ZEN3, "fp_num_mov_elim_scal_op.optimized", 0x804, 0 },
	{ ZEN3, "fp_num_mov_elim_scal_op.sse_mov_ops", 0x104, 0 },
	{ ZEN3, "fp_num_mov_elim_scal_op.sse_mov_ops_elim", 0x204, 0 },
	{ ZEN3, "fp_ret_sse_avx_ops.all", 0xff03, 0 },
	{ ZEN3, "fpu_pipe_assignment.total", 0xf00, 0 },
	{ ZEN3, "fpu_pipe_assignment.total0", 0x100, 0 },
	{ ZEN3, "fpu_pipe_assignment.total1", 0x200, 0 },
	{ ZEN3, "fpu_pipe_assignment.total2", 0x400, 0 },
	{ ZEN3, "fpu_pipe_assignment.total3", 0x800, 0 },
	{ ZEN3, "ic_cache_inval.fill_invalidated", 0x18c, 0 },
	{ ZEN3, "ic_cache_inval.l2_invalidating_probe", 0x28c, 0 },
	{ ZEN3, "ic_fetch_stall.ic_stall_any", 0x487, 0 },
	{ ZEN3, "ic_fetch_stall.ic_stall_back_pressure", 0x187, 0 },
	{ ZEN3, "ic_fetch_stall.ic_stall_dq_empty", 0x287, 0 },
	{ ZEN3, "ic_fw32", 0x80, 0 },
	{ ZEN3, "ic_fw32_miss", 0x81, 0 },
	{ ZEN3, "ic_oc_mode_switch.ic_oc_mode_switch", 0x20000018a, 0 },
	{ ZEN3, "ic_oc_mode_switch.oc_ic_mode_switch", 0x20000028a, 0 },
	{ ZEN3, "l1_data_cache_fills_all", 0xff44, 0 },
	{ ZEN3, "l1_data_cache_fills_from_external_ccx_cache", 0x1444, 0 },
	{ ZEN3, "l1_data_cache_fills_from_memory", 0x4844, 0 },
	{ ZEN3, "l1_data_cache_fills_from_remote_node", 0x5044, 0 },
	{ ZEN3, "l1_data_cache_fills_from_within_same_ccx", 0x344, 0 },
	{ ZEN3, "l1_dtlb_misses", 0xff45, 0 },
	{ ZEN3, "l2_cache_accesses_from_dc_misses", 0xe860, 0 },
	{ ZEN3, "l2_cache_accesses_from_ic_misses", 0x1060, 0 },
	{ ZEN3, "l2_cache_hits_from_dc_misses", 0xf064, 0 },
	{ ZEN3, "l2_cache_hits_from_ic_misses", 0x664, 0 },
	{ ZEN3, "l2_cache_hits_from_l2_hwpf", 0xff70, 0 },
	{ ZEN3, "l2_cache_misses_from_dc_misses", 0x864, 0 },
	{ ZEN3, "l2_cache_misses_from_ic_miss", 0x164, 0 },
	{ ZEN3, "l2_cache_req_stat.ic_access_in_l2", 0x764, 0 },
	{ ZEN3, "l2_cache_req_stat.ls_rd_blk_cs", 0x8064, 0 },
	{ ZEN3, "l2_dtlb_misses", 0xf045, 0 },
	{ ZEN3, "l2_fill_pending.l2_fill_busy", 0x16d, 0 },
	{ ZEN3, "l2_itlb_misses", 0x785, 0 },
	{ ZEN3, "l2_latency.l2_cycles_waiting_on_fills", 0x162, 0 },
	{ ZEN3, "l2_pf_hit_l2", 0xff70, 0 },
	{ ZEN3, "l2_pf_miss_l2_hit_l3", 0xff71, 0 },
	{ ZEN3, "l2_pf_miss_l2_l3", 0xff72, 0 },
	{ ZEN3, "l2_request_g1.group2", 0x160, 0 },
	{ ZEN3, "l2_request_g1.prefetch_l2_cmd", 0x460, 0 },
	{ ZEN3, "l2_request_g2.bus_locks_originator", 0x261, 0 },
	{ ZEN3, "l2_request_g2.bus_locks_responses", 0x161, 0 },
	{ ZEN3, "l2_request_g2.group1", 0x8061, 0 },
	{ ZEN3, "l2_request_g2.ic_rd_sized", 0x1061, 0 },
	{ ZEN3, "l2_request_g2.ic_rd_sized_nc", 0x861, 0 },
	{ ZEN3, "l2_request_g2.ls_rd_sized", 0x4061, 0 },
	{ ZEN3, "l2_request_g2.ls_rd_sized_nc", 0x2061, 0 },
	{ ZEN3, "l2_request_g2.smc_inval", 0x461, 0 },
	{ ZEN3, "l2_wcb_req.cl_zero", 0x163, 0 },
	{ ZEN3, "l2_wcb_req.wcb_close", 0x2063, 0 },
	{ ZEN3, "l2_wcb_req.wcb_write", 0x4063, 0 },
	{ ZEN3, "l2_wcb_req.zero_byte_store", 0x463, 0 },
	{ ZEN3, "ls_any_fills_from_sys.ext_cache_local", 0x444, 0 },
	{ ZEN3, "ls_any_fills_from_sys.ext_cache_remote", 0x1044, 0 },
	{ ZEN3, "ls_any_fills_from_sys.mem_io_local", 0x844, 0 },
	{ ZEN3, "ls_any_fills_from_sys.mem_io_remote", 0x4044, 0 },
	{ ZEN3, "ls_dc_accesses", 0x40, 0 },
	{ ZEN3, "ls_dmnd_fills_from_sys.ext_cache_local", 0x443, 0 },
	{ ZEN3, "ls_dmnd_fills_from_sys.ext_cache_remote", 0x1043, 0 },
	{ ZEN3, "ls_dmnd_fills_from_sys.mem_io_local", 0x843, 0 },
	{ ZEN3, "ls_dmnd_fills_from_sys.mem_io_remote", 0x4043, 0 },
	{ ZEN3, "ls_hw_pf_dc_fills.ext_cache_local", 0x45a, 0 },
	{ ZEN3, "ls_hw_pf_dc_fills.ext_cache_remote", 0x105a, 0 },
	{ ZEN3, "ls_hw_pf_dc_fills.mem_io_local", 0x85a, 0 },
	{ ZEN3, "ls_hw_pf_dc_fills.mem_io_remote", 0x405a, 0 },
	{ ZEN3, "ls_l1_d_tlb_miss.all", 0xff45, 0 },
	{ ZEN3, "ls_locks.non_spec_lock", 0x225, 0 },
	{ ZEN3, "ls_locks.spec_lock_hi_spec", 0x825, 0 },
	{ ZEN3, "ls_locks.spec_lock_lo_spec", 0x425, 0 },
	{ ZEN3, "ls_mab_alloc.all_allocations", 0x7f41, 0 },
	{ ZEN3, "ls_mab_alloc.dc_prefetcher", 0x841, 0 },
	{ ZEN3, "ls_mab_alloc.hardware_prefetcher_allocations", 0x4041, 0 },
	{ ZEN3, "ls_mab_alloc.load_store_allocations", 0x3f41, 0 },
	{ ZEN3, "ls_mab_alloc.loads", 0x141, 0 },
	{ ZEN3, "ls_mab_alloc.stores", 0x241, 0 },
	{ ZEN3, "ls_pref_instr_disp", 0xff4b, 0 },
	{ ZEN3, "ls_pref_instr_disp.prefetch", 0x14b, 0 },
	{ ZEN3, "ls_pref_instr_disp.prefetch_nta", 0x44b, 0 },
	{ ZEN3, "ls_pref_instr_disp.prefetch_w", 0x24b, 0 },
	{ ZEN3, "ls_rdtsc", 0x2d, 0 },
	{ ZEN3, "ls_st_commit_cancel2.st_commit_cancel_wcb_full", 0x137, 0 },
	{ ZEN3, "ls_sw_pf_dc_fills.ext_cache_local", 0x459, 0 },
	{ ZEN3, "ls_sw_pf_dc_fills.ext_cache_remote", 0x1059, 0 },
	{ ZEN3, "ls_sw_pf_dc_fills.mem_io_local", 0x859, 0 },
	{ ZEN3, "ls_sw_pf_dc_fills.mem_io_remote", 0x4059, 0 },
	{ ZEN3, "ls_tablewalker.dc_type0", 0x146, 0 },
	{ ZEN3, "ls_tablewalker.dc_type1", 0x246, 0 },
	{ ZEN3, "ls_tablewalker.dside", 0x346, 0 },
	{ ZEN3, "ls_tablewalker.ic_type0", 0x446, 0 },
	{ ZEN3, "ls_tablewalker.ic_type1", 0x846, 0 },
	{ ZEN3, "ls_tablewalker.iside", 0xc46, 0 },
	{ ZEN3, "ls_tlb_flush.all_tlb_flushes", 0xff78, 0 },
	{ ZEN3, "macro_ops_retired", 0xc1, 0 },
	{ ZEN3, "sse_avx_stalls", 0xe0e, 0 },
};

/* On Skylake, config1 of offcore_response.REQUEST.SUPPLIER.SNOOP is the OR of the three words. */
static const struct code_word {
	const char *name;
	uint64_t bits;
} requests[] = {
	{ ".demand_data_rd", 0x1 },
	{ ".demand_rfo", 0x2 },
	{ ".demand_code_rd", 0x4 },
	{ ".other", 0x8000 },
	{ NULL, 0 },
}, suppliers[] = {
	{ ".supplier_none", 0x20000 },
	{ ".l3_hit_m", 0x40000 },
	{ ".l3_hit_e", 0x80000 },
	{ ".l3_hit_s", 0x100000 },
	{ ".l3_hit", 0x1c0000 },
	{ ".l4_hit_local_l4", 0x400000 },
	{ ".l3_miss_local_dram", 0x4000000 },
	{ ".l3_miss", 0x3c400000 },
	{ NULL, 0 },
}, snoops[] = {
	{ ".spl_hit", 0x40000000 },
	{ ".snoop_none", 0x80000000 },
	{ ".snoop_not_needed", 0x100000000 },
	{ ".snoop_miss", 0x200000000 },
	{ ".snoop_hit_no_fwd", 0x400000000 },
	{ ".snoop_hitm", 0x1000000000 },
	{ ".snoop_non_dram", 0x2000000000 },
	{ ".any_snoop", 0x3fc0000000 },
	{ NULL, 0 },
}, any_response[] = {
	{ ".any_response", 0x10000 },
	{ NULL, 0 },
};

/* Returns what follows `words` in `name`, where a colon matches a dot, or NULL. */
static const char *skip(const char *name, const char *words)
{
	for (; name && *words; name++, words++)
		if ((*name == ':' ? '.' : tolower((unsigned char)*name)) != *words)
			return NULL;
	return name && strchr(".:", *name) ? name : NULL;
}

static const char *add_word(const char *name, const struct code_word *word, uint64_t *bits)
{
	while (word->name && !skip(name, word->name))
		word++;
	*bits |= word->bits;
	return word->name ? skip(name, word->name) : NULL;
}

static const char *compose_offcore(const char *name, struct vendor_code *code)
{
	*code = (struct vendor_code){ .config = 0x1b7 };
	name = add_word(skip(name, "offcore_response"), requests, &code->config1);
	const char *rest = add_word(name, any_response, &code->config1);
	return rest ? rest
		    : add_word(add_word(name, suppliers, &code->config1), snoops, &code->config1);
}

const char *vendor_code(const char *model, const char *name, struct vendor_code *code)
{
	char word[64];

	snprintf(word, sizeof(word), " %s ", model);
	for (size_t i = 0; i < ARRAY_LEN(codes); i++) {
		const char *rest = skip(name, codes[i].name);

		if (rest && *rest != '.' && strstr(codes[i].models, word)) {
			*code = (struct vendor_code){ codes[i].config, codes[i].config1 };
			return rest;
		}
	}
	return strcmp(model, "skl") == 0 ? compose_offcore(name, code) : NULL;
}
