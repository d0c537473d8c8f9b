#include "syscall/call/filter.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "arch/user.h"
#include "base/memory.h"
#include "base/text.h"

struct machine {
	uint32_t a, x, memory[BPF_MEMWORDS];
};

#define ALLOW(call)                                            \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static const struct sock_filter strict_mode[] = {
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	ALLOW(read),
	ALLOW(write),
	ALLOW(exit),
	ALLOW(rt_sigreturn),
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD),
};

static uint32_t calculate(unsigned operation, uint32_t a, uint32_t operand)
{
	switch (operation) {
	case BPF_ADD:
		return a + operand;
	case BPF_SUB:
		return a - operand;
	case BPF_MUL:
		return a * operand;
	case BPF_DIV:
		return a / operand;
	case BPF_AND:
		return a & operand;
	case BPF_OR:
		return a | operand;
	case BPF_XOR:
		return a ^ operand;
	case BPF_LSH:
		return a << operand % 32;
	case BPF_RSH:
		return a >> operand % 32;
	default:
		return -a;
	}
}

static uint32_t jump_distance(struct sock_filter step, uint32_t a, uint32_t operand)
{
	switch (BPF_OP(step.code)) {
	case BPF_JEQ:
		return a == operand ? step.jt : step.jf;
	case BPF_JGT:
		return a > operand ? step.jt : step.jf;
	case BPF_JGE:
		return a >= operand ? step.jt : step.jf;
	case BPF_JSET:
		return a & operand ? step.jt : step.jf;
	default:
		return step.k;
	}
}

/* False if the word lies beyond the `known` bytes of the data. */
static bool load(struct machine *m, struct sock_filter step, const void *data, size_t known)
{
	uint32_t *to = BPF_CLASS(step.code) == BPF_LD ? &m->a : &m->x;

	if (BPF_MODE(step.code) == BPF_MEM)
		*to = m->memory[step.k % BPF_MEMWORDS];
	else if (BPF_MODE(step.code) != BPF_ABS)
		*to = BPF_MODE(step.code) == BPF_LEN ? sizeof(struct seccomp_data) : step.k;
	else if (step.k <= known - sizeof(*to))
		memcpy(to, (const char *)data + step.k, sizeof(*to));
	else
		return false;
	return true;
}

/* Runs one filter. It kills if it needs more of the data than is known. */
static uint32_t run_code(const struct sock_fprog *code, const struct seccomp_data *data,
			 size_t known)
{
	struct machine m = { 0 };

	for (size_t at = 0; at < code->len; at++) {
		struct sock_filter step = code->filter[at];
		uint32_t operand = BPF_SRC(step.code) == BPF_X ? m.x : step.k;

		switch (BPF_CLASS(step.code)) {
		case BPF_LD:
		case BPF_LDX:
			if (!load(&m, step, data, known))
				return SECCOMP_RET_KILL_THREAD;
			break;
		case BPF_ST:
		case BPF_STX:
			m.memory[step.k % BPF_MEMWORDS] = step.code == BPF_ST ? m.a : m.x;
			break;
		case BPF_ALU:
			if (BPF_OP(step.code) == BPF_DIV && !operand)
				return SECCOMP_RET_KILL_THREAD;
			m.a = calculate(BPF_OP(step.code), m.a, operand);
			break;
		case BPF_JMP:
			at += jump_distance(step, m.a, operand);
			break;
		case BPF_RET:
			return BPF_RVAL(step.code) == BPF_A ? m.a : step.k;
		default:
			m.a = m.x = BPF_MISCOP(step.code) == BPF_TAX ? m.a : m.x;
		}
	}
	return SECCOMP_RET_KILL_THREAD;
}

static uint32_t run(const struct filter *filter, const struct seccomp_data *data, size_t known)
{
	return run_code(&(struct sock_fprog){ filter->length, (void *)filter->code }, data, known);
}

bool filter_code_is_fatal(const struct sock_fprog *code, int number, const long args[6])
{
	struct seccomp_data data = { number, SYS_AUDIT_ARCH, (uintptr_t)filter_passes, { 0 } };

	memcpy(data.args, args, sizeof(data.args));
	return (int32_t)run_code(code, &data, sizeof(data)) < (int32_t)SECCOMP_RET_ERRNO;
}

static bool always_allows(const struct filter *filter, unsigned number)
{
	return !filter || (number < FILTER_KNOWN_CALLS &&
			   filter->always_allowed[number / 64] >> number % 64 & 1);
}

uint32_t filter_verdict_on(const struct filter *filter, const struct seccomp_data *data)
{
	bool is_native = data->arch == SYS_AUDIT_ARCH;
	uint32_t verdict = SECCOMP_RET_ALLOW;

	/* The harshest action wins, and of equal ones the newest. */
	for (; filter && !(is_native && always_allows(filter, data->nr));
	     filter = filter->earlier) {
		uint32_t own = run(filter, data, sizeof(*data));

		if ((int32_t)(own & SECCOMP_RET_ACTION_FULL) <
		    (int32_t)(verdict & SECCOMP_RET_ACTION_FULL))
			verdict = own;
	}
	return verdict;
}

uint32_t filter_verdict(const struct filter *filter, int number, const long args[6], uintptr_t ip)
{
	struct seccomp_data data = { number, SYS_AUDIT_ARCH, ip, { 0 } };

	memcpy(data.args, args, sizeof(data.args));
	return filter_verdict_on(filter, &data);
}

bool filter_passes(const struct filter *filter, int number, const long args[6])
{
	return always_allows(filter, number) ||
	       (int32_t)filter_verdict(filter, number, args, (uintptr_t)filter_passes) >=
		       (int32_t)SECCOMP_RET_USER_NOTIF;
}

#define PASSES(call, ...) filter_passes(filter, SYS_##call, (const long[6]){ __VA_ARGS__ })

static void require(struct filter *filter, const char *name, bool passes)
{
	size_t used = strlen(filter->names);

	if (passes)
		return;
	text_format(filter->names + used, sizeof(filter->names) - used, used ? ", %s" : "%s", name);
	filter->lacks = filter->names;
}

static void summarize(struct filter *filter)
{
	enum { FILE = 3 };

	for (unsigned number = 0; number < FILTER_KNOWN_CALLS; number++) {
		const struct seccomp_data data = { .nr = (int)number, .arch = SYS_AUDIT_ARCH };
		const size_t known = offsetof(struct seccomp_data, instruction_pointer);

		if (always_allows(filter->earlier, number) &&
		    run(filter, &data, known) == SECCOMP_RET_ALLOW)
			filter->always_allowed[number / 64] |= 1UL << number % 64;
	}
	filter->forbids_waking = !PASSES(futex, 0, FUTEX_WAKE_PRIVATE) ||
				 !PASSES(futex, 0, FUTEX_WAIT_BITSET_PRIVATE);
	filter->forbids_asking = filter->forbids_waking || !PASSES(fstat, FILE) ||
				 !PASSES(fcntl, FILE, F_GETFL) || !PASSES(poll, 0, 1) ||
				 !PASSES(getsockopt, FILE, SOL_SOCKET, SO_TYPE);
	filter->forbids_kicking = !PASSES(tgkill, process_id, process_id + 1, KICK_SIGNAL);
	filter->forbids_dispatch = !PASSES(prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON);
	require(filter, "futex", !filter->forbids_waking);
	require(filter, "epoll_wait", PASSES(epoll_wait, FILE));
	require(filter, "epoll_pwait", PASSES(epoll_pwait, FILE));
	require(filter, "rt_sigprocmask", PASSES(rt_sigprocmask, SIG_SETMASK));
	require(filter, "rt_sigreturn", PASSES(rt_sigreturn, 0));
	require(filter, "tgkill", !filter->forbids_kicking);
	require(filter, "exit", PASSES(exit, 0));
}

static size_t size_for(size_t length)
{
	return sizeof(struct filter) + length * sizeof(struct sock_filter);
}

static void destroy(struct lineage *lineage)
{
	/* A loop, since a chain can be thousands long. */
	for (struct filter *filter = (struct filter *)lineage, *earlier; filter; filter = earlier) {
		earlier = filter->earlier;
		memory_free(filter, size_for(filter->length));
		if (earlier && FETCH(sub, &earlier->lineage.users, 1, acq_rel) != 1)
			break;
	}
}

size_t filter_size(const struct sock_fprog *given)
{
	return size_for(given ? given->len : ARRAY_SIZE(strict_mode));
}

long filter_fill(struct filter *filter, const struct sock_fprog *given, struct filter *earlier,
		 int (*read)(void *, const void *, size_t))
{
	*filter = (struct filter){
		.lineage = { 1, destroy },
		.earlier = filter_retain(earlier),
		.depth = filter_depth(earlier) + 1,
		.strict = !given,
		.length = given ? given->len : ARRAY_SIZE(strict_mode),
	};
	if (read(filter->code, given ? given->filter : strict_mode,
		 filter->length * sizeof(struct sock_filter)))
		return -EFAULT;
	summarize(filter);
	return 0;
}

long filter_new(struct filter **made, const struct sock_fprog *given, struct filter *earlier)
{
	struct filter *filter = memory_alloc(filter_size(given));
	long result = filter ? filter_fill(filter, given, earlier, user_copy) : -ENOMEM;

	if (result)
		filter_release(filter);
	else
		*made = filter;
	return result;
}
