#include "pmc/sample/unwind.h"

#include <string.h>

#define BIT(number) (UINT64_C(1) << (number))

enum {
	HAS_LINK_REGISTER = REG_RETURN != REG_PC,
	ENTRY_CODE_BYTES = 128, /* of the dynamic linker's _start, which has no tables */
	CLONE_GAP_BYTES = 12,	/* reaches from after clone's syscall into the thread's entry */
	X86_RAX = 0,
	X86_RCX = 2,
	ARM_SIGNAL_REGISTERS = 312, /* offsetof(struct rt_sigframe, uc.uc_mcontext.regs) */
};

enum unwind_step {
	STEP_TAKEN,
	STEP_OUTERMOST,
	STEP_FAILED
};

/* One frame's registers. */
struct cursor {
	const struct user_stack *stack;
	uint64_t registers[REG_COUNT];
	uint64_t known;	  /* a bit for each */
	bool interrupted; /* the address is not a return address */
	bool by_pointer;  /* the last step had no tables */
	size_t far_steps;
};

#if defined(__x86_64__)
/* PERF_REG_X86_AX to PERF_REG_X86_IP, and R8 to R15. */
uint64_t unwind_register_mask(void)
{
	return 0xff01ff;
}

void unwind_set_registers(struct user_stack *stack, const uint64_t *sampled)
{
	static const uint8_t numbers[] = {
		0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15
	};

	for (size_t i = 0; i < sizeof(numbers); i++)
		stack->registers[numbers[i]] = sampled[i];
}
#else
uint64_t unwind_register_mask(void)
{
	return HAS_LINK_REGISTER ? BIT(REG_PC + 1) - 1 : 0;
}

void unwind_set_registers(struct user_stack *stack, const uint64_t *sampled)
{
	memcpy(stack->registers, sampled, sizeof(stack->registers));
}
#endif

size_t user_stack_extra(const struct user_stack *stack)
{
	return (stack->far_count + (stack->size + 7) / 8) * sizeof(uint64_t);
}

void user_stack_moved(struct user_stack *copy)
{
	copy->far_callers = (const uint64_t *)(copy + 1);
	copy->bytes = (const uint8_t *)(copy->far_callers + copy->far_count);
}

void user_stack_copy(struct user_stack *copy, const struct user_stack *stack)
{
	*copy = *stack;
	memcpy(mempcpy(copy + 1, stack->far_callers, stack->far_count * sizeof(uint64_t)),
	       stack->bytes, stack->size);
	user_stack_moved(copy);
}

/* Removes a pointer authentication code. */
static uint64_t plain_address(uint64_t address)
{
#ifdef __aarch64__
	register uint64_t link __asm__("x30") = address;

	__asm__("hint #7" : "+r"(link)); /* xpaclri, or a nop on a CPU without them */
	return link;
#else
	return address;
#endif
}

static bool read_word(const struct cursor *cursor, uint64_t address, uint64_t *word)
{
	const struct user_stack *stack = cursor->stack;
	const uint64_t offset = address - stack->registers[REG_STACK];

	if (offset >= stack->size || stack->size - offset < sizeof(*word))
		return false;
	memcpy(word, stack->bytes + offset, sizeof(*word));
	return true;
}

/* Repeats the kernel's walk within the copy. Its first entry is the sampled address. */
void unwind_set_chain(struct user_stack *stack, const uint64_t *chain, size_t length)
{
	const struct cursor cursor = { .stack = stack };
	uint64_t caller;
	size_t i = 1;

	stack->far_frame = stack->registers[REG_FRAME];
	stack->far_callers = chain;
	stack->far_count = 0;
	for (; i < length && read_word(&cursor, stack->far_frame + 8, &caller); i++)
		if (plain_address(caller) != chain[i] ||
		    !read_word(&cursor, stack->far_frame, &stack->far_frame))
			return;
	if (i < length) {
		stack->far_callers = chain + i;
		stack->far_count = length - i;
	}
}

static bool evaluate(const struct cursor *cursor, const struct cfi_value *value, uint64_t *result)
{
	if ((value->kind != CFI_SUM && value->kind != CFI_LOAD) ||
	    !(cursor->known & BIT(value->base)))
		return false;
	*result = cursor->registers[value->base] + (uint64_t)value->offset;
	if (value->kind == CFI_LOAD && !read_word(cursor, *result, result))
		return false;
	*result += (uint64_t)value->addend;
	return true;
}

/* In an epilogue, GCC's tables still give the slot of a register that has been popped. */
static bool restore(const struct cursor *cursor, const struct cfi_value *value, uint16_t number,
		    uint64_t *result)
{
	const bool popped = value->kind == CFI_LOAD &&
			    cursor->registers[value->base] + (uint64_t)value->offset <
				    cursor->registers[REG_STACK];

	return evaluate(cursor, popped ? &(struct cfi_value){ CFI_SUM, number, 0, 0 } : value,
			result);
}

static enum unwind_step step_by_rule(struct cursor *cursor, const struct cfi_rule *rule)
{
	uint64_t *registers = cursor->registers, pc, frame = 0, spare = 0;

	if (rule->pc.kind == CFI_UNDEFINED)
		return STEP_OUTERMOST;
	/* Arm's frame records do not tell the stack pointer, but this frame's own is at x29. */
	if (HAS_LINK_REGISTER && cursor->by_pointer && rule->frame.kind == CFI_LOAD &&
	    rule->frame.base == REG_CFA)
		registers[REG_CFA] = registers[REG_FRAME] - (uint64_t)rule->frame.offset;
	else if (!evaluate(cursor, &rule->cfa, &registers[REG_CFA]))
		return STEP_FAILED;
	cursor->known |= BIT(REG_CFA);
	if (!evaluate(cursor, &rule->pc, &pc) ||
	    (rule->kind != CFI_SIGNAL && registers[REG_CFA] < registers[REG_STACK]))
		return STEP_FAILED;

	cursor->known = BIT(REG_STACK) |
			(restore(cursor, &rule->frame, REG_FRAME, &frame) ? BIT(REG_FRAME) : 0) |
			(restore(cursor, &rule->spare, REG_SPARE, &spare) ? BIT(REG_SPARE) : 0);
	registers[REG_STACK] = registers[REG_CFA];
	registers[REG_PC] = plain_address(pc);
	registers[REG_FRAME] = frame;
	registers[REG_SPARE] = spare;
	cursor->interrupted = rule->kind == CFI_SIGNAL;
	cursor->by_pointer = false;
	return pc ? STEP_TAKEN : STEP_OUTERMOST;
}

static const struct symbol *symbol_at(const struct code_info *code, uint64_t offset)
{
	return code->binary ? symtab_find(&code->binary->table, code->address + offset) : NULL;
}

static const char *name_of(const struct code_info *code, const struct symbol *symbol)
{
	return symbol && symbol->name != NO_NAME ? code->binary->table.names + symbol->name : "";
}

/* Arm's signal trampoline is in the vDSO, and on purpose has no tables. */
static bool is_arm_trampoline(const struct cursor *cursor, const struct code_info *code)
{
	return HAS_LINK_REGISTER && code->in_vdso &&
	       strcmp(name_of(code, symbol_at(code, !cursor->interrupted)),
		      "__kernel_rt_sigreturn") == 0;
}

/* struct sigcontext has the registers in DWARF's order. */
static enum unwind_step step_over_arm_signal(struct cursor *cursor)
{
	const uint64_t saved = cursor->registers[REG_STACK] + ARM_SIGNAL_REGISTERS;

	for (size_t i = 0; i <= REG_PC; i++)
		if (!read_word(cursor, saved + i * sizeof(uint64_t), &cursor->registers[i]))
			return STEP_FAILED;
	cursor->known = BIT(REG_PC + 1) - 1;
	cursor->interrupted = true;
	cursor->by_pointer = false;
	return STEP_TAKEN;
}

/* Whether interrupted code has no frame record, so that frame pointers would skip its caller. */
static bool lacks_frame(const struct cursor *cursor, const struct code_info *code)
{
	const struct symbol *symbol = symbol_at(code, 0);
	const char *suffix = strrchr(name_of(code, symbol), '@');
	const uint64_t link = HAS_LINK_REGISTER ? plain_address(cursor->registers[REG_RETURN]) : 0;
	uint64_t saved;

	if ((symbol && symbol->start == code->address) || (suffix && strcmp(suffix, "@plt") == 0))
		return true;
	if (!link || (read_word(cursor, cursor->registers[REG_FRAME] + 8, &saved) &&
		      plain_address(saved) == link))
		return false;
	/* After a call of its own, the link register points back into the function. */
	return symbol ? symbol_at(code, link - 1 - cursor->registers[REG_PC]) != symbol
		      : link < code->start || link >= code->end;
}

static const struct cfi_rule leaf = {
	.kind = CFI_CALL,
	.cfa = { CFI_SUM, REG_STACK, HAS_LINK_REGISTER ? 0 : 8, 0 },
	.pc = { HAS_LINK_REGISTER ? CFI_SUM : CFI_LOAD, HAS_LINK_REGISTER ? REG_RETURN : REG_STACK,
		0, 0 },
	.frame = { CFI_SUM, REG_FRAME, 0, 0 },
	.spare = { CFI_SUM, REG_SPARE, 0, 0 },
};

static enum unwind_step step_without_rule(struct cursor *cursor, const struct code_info *code)
{
	static const struct cfi_rule record = {
		.kind = CFI_CALL,
		.cfa = { CFI_SUM, REG_FRAME, 16, 0 },
		.pc = { CFI_LOAD, REG_FRAME, 8, 0 },
		.frame = { CFI_LOAD, REG_FRAME, 0, 0 },
	};
	const bool at_entry =
		code->binary && code->address - code->binary->entry < ENTRY_CODE_BYTES;

	/* The ABI ends the chain with 0, but other code can have any number in that register. */
	if (cursor->known & BIT(REG_FRAME) && !cursor->registers[REG_FRAME] &&
	    (cursor->by_pointer || at_entry))
		return STEP_OUTERMOST;

	const enum unwind_step step = step_by_rule(
		cursor, cursor->interrupted && lacks_frame(cursor, code) ? &leaf : &record);
	cursor->by_pointer = true;
	return step == STEP_TAKEN ? step : STEP_FAILED;
}

static bool keeps_frame_record(const struct cursor *cursor, const struct code_info *code)
{
	const struct cfi_rule *rule = code->rule;

	if (!rule)
		return !cursor->interrupted || !lacks_frame(cursor, code);
	return rule->kind == CFI_CALL && rule->frame.kind == CFI_LOAD &&
	       rule->pc.kind == CFI_LOAD && rule->pc.base == rule->frame.base &&
	       rule->pc.offset == (int64_t)rule->frame.offset + 8 &&
	       (HAS_LINK_REGISTER || rule->cfa.base == REG_FRAME);
}

/*
 * Past the copy, or on the stack that a handler on a sigaltstack interrupted, only the kernel's
 * chain is left. It is right for as long as each function keeps a frame record.
 */
static enum unwind_step step_by_chain(struct cursor *cursor, const struct code_info *code)
{
	const struct user_stack *stack = cursor->stack;
	const bool is_on_chain =
		cursor->far_steps || (cursor->known & BIT(REG_FRAME) &&
				      cursor->registers[REG_FRAME] == stack->far_frame);

	if (!is_on_chain || cursor->far_steps == stack->far_count ||
	    !keeps_frame_record(cursor, code))
		return STEP_FAILED;
	cursor->registers[REG_PC] = stack->far_callers[cursor->far_steps++];
	cursor->known = 0;
	cursor->interrupted = cursor->by_pointer = false;
	return STEP_TAKEN;
}

/*
 * On x86-64, glibc's clone and clone3 have no tables between the syscall, which leaves its return
 * address in rcx, and the new thread's entry. There the parent is in a leaf, and the child, whose
 * result is 0, has no caller.
 */
static void bridge_clone(const struct cursor *cursor, struct code_info *code, code_finder *find,
			 void *context)
{
	const uint64_t *registers = cursor->registers;

	if (HAS_LINK_REGISTER || code->state != CODE_KNOWN || code->rule ||
	    registers[REG_PC] - registers[X86_RCX] >= CLONE_GAP_BYTES)
		return;
	const struct code_info entry = find(registers[REG_PC] + CLONE_GAP_BYTES, context);
	if (entry.state == CODE_PENDING)
		code->state = CODE_PENDING;
	else if (entry.rule && entry.rule->pc.kind == CFI_UNDEFINED)
		code->rule = registers[X86_RAX] ? &leaf : entry.rule;
}

/* Readers take 1 from the address of a caller, so an exact one is stored with 1 added. */
bool unwind(struct sample *sample, const struct user_stack *stack, code_finder *find, void *context)
{
	struct cursor cursor = { stack, .known = BIT(REG_PC + 1) - 1, .interrupted = true };
	struct code_info code = { .state = CODE_UNMAPPED };
	enum unwind_step step = STEP_TAKEN;

	memcpy(cursor.registers, stack->registers, sizeof(stack->registers));
	if (sample->depth == sample->kernel_depth && sample->depth < MAX_DEPTH)
		sample->frames[sample->depth++] = cursor.registers[REG_PC];
	for (bool first = true; step == STEP_TAKEN && sample->depth < MAX_DEPTH - 1;
	     first = false) {
		const uint64_t pc = cursor.registers[REG_PC];

		code = find(pc - !cursor.interrupted, context);
		if (code.state == CODE_UNMAPPED)
			break;
		if (first)
			bridge_clone(&cursor, &code, find, context);

		const bool on_arm_signal = !cursor.far_steps && is_arm_trampoline(&cursor, &code);
		const bool is_exact = cursor.interrupted || on_arm_signal ||
				      (code.rule && code.rule->kind == CFI_SIGNAL);
		if (!first)
			sample->frames[sample->depth++] = pc + is_exact;
		step = code.state != CODE_KNOWN ? STEP_FAILED
		       : on_arm_signal		? step_over_arm_signal(&cursor)
		       : code.rule		? step_by_rule(&cursor, code.rule)
						: step_without_rule(&cursor, &code);
		if (step == STEP_FAILED && code.state == CODE_KNOWN && !on_arm_signal)
			step = step_by_chain(&cursor, &code);
	}
	if (step != STEP_OUTERMOST && sample->depth < MAX_DEPTH)
		sample->frames[sample->depth++] = TRUNCATED_FRAME;
	return code.state != CODE_PENDING;
}
