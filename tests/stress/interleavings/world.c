#include "world.h"

#include "arch/vectors.h"
#include "base/memory.h"
#include "base/text.h"
#include "io/fd/readiness.h"
#include "io/poll_safety.h"
#include "io/poller.h"
#include "numa/topology.h"
#include "sched/kernel/class.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/monitor.h"
#include "sched/kernel/policy.h"
#include "sched/kernel/promote.h"
#include "sched/kernel/roster.h"
#include "sched/kernel/staff.h"
#include "sched/kernel/supply.h"
#include "sched/wait.h"
#include "stack/stacks.h"
#include "syscall/signal/signals.h"

enum { MOST = 3 };

extern char activation_start[] __asm__("__start_weft_activation");
extern char activation_end[] __asm__("__stop_weft_activation");
extern char busy_start[] __asm__("__start_weft_activation_busy");
extern char busy_end[] __asm__("__stop_weft_activation_busy");

static struct world {
	struct carrier carriers[MOST - 1];
	struct thread threads[MOST];
	struct node node;
	struct descriptor descriptor;
	unsigned thread_count;
} world;

static bool claim_signal(struct thread *self __attribute__((unused)))
{
	return true;
}

static void place_nowhere(struct kthread *self __attribute__((unused)), struct thread *t,
			  long step __attribute__((unused)), uint64_t ran __attribute__((unused)),
			  uint64_t used __attribute__((unused)))
{
	t->place.hint = HINT_NONE;
}

static void run_carrier(void *record)
{
	supply_run_threads(record);
}

void world_reset(unsigned carrier_total)
{
	memset(activation_start, 0, activation_end - activation_start);
	memset(busy_start, 0, busy_end - busy_start);
	memset(&world, 0, sizeof(world));
	kernel_reset();
	sched_short_run = BRIEF_TICKS;
	sched_long_run = UINT64_MAX;
	sched_hooks = (struct sched_hooks){ .poll = poller_poll,
					    .interrupted = claim_signal,
					    .await_own_thread = tenant_await,
					    .place = place_nowhere,
					    .pass_back = supply_pass_back };
	fences_prepare();
	poll_set_count = 1;
	poller_open();
	world.node.carrier_count = topology.carrier_count = carrier_total;
	node_total = topology.node_count = world.node.peer_count = 1;
	nodes[0] = &world.node;
	world.node.first_carrier = world.carriers;
	world.node.idle.awake_count = carrier_total;
	for (unsigned i = 0; i < carrier_total; i++) {
		struct carrier *c = &world.carriers[i];
		struct kthread *k = kthread_new(KTHREAD_CARRIER);

		carrier_set_holder(c, k);
		c->node = k->node = &world.node;
		c->index = i;
		c->next = i + 1 < carrier_total ? c + 1 : NULL;
		k->carrier = k->supply.own_carrier = c;
		k->switched_at = explore_now();
		kernel_add_thread(run_carrier, k);
		cpu_install(&k->cpu);
	}
}

struct thread *world_add_thread(long (*body)(struct thread *), enum thread_state state)
{
	struct thread *t = &world.threads[world.thread_count];

	t->id = (pid_t)(FIRST_VIRTUAL_ID + world.thread_count++);
	t->context.tls = tls_read();
	t->context.mxcsr = MXCSR_INITIAL;
	t->place.home = &world.node;
	t->run.resume = body;
	t->state = state;
	if (state == THREAD_AWAKE)
		runq_push(&world.carriers[0].queue, t);
	return t;
}

void world_add_outsider(void (*main)(void *))
{
	kernel_add_thread(main, kthread_new(KTHREAD_POOL));
}

void world_add_monitor(void)
{
	explore_require(!monitor_start(), "the monitor did not start");
}

void world_watch_input(void)
{
	lock(&world.descriptor.lock);
	explore_require(!poller_watch_locked(&world.descriptor, 0, EPOLLIN, 0), "no poller");
	unlock(&world.descriptor.lock);
}

void world_check_holders(void)
{
	FOR_EACH_CARRIER(c, &world.node)
		explore_require(!c->successor, "a spare keeps a carrier whose first holder waits");
	FOR_EACH_CARRIER(c, &world.node)
		for (struct kthread *k = kthread_first(); k; k = k->next)
			explore_require(c->duty != CARRIER_ON_DUTY ||
						(k->carrier == c) == (k == c->holder),
					"a carrier has two holders, or none");
}

/* In place of the parts that are not checked. unreached.c has those that no scenario may call. */

struct thread *main_thread;
uint32_t arch_active;
struct topology topology;
struct node *nodes[MAX_NODES + MOST_CLASSES];
_Atomic unsigned node_total;
unsigned poll_set_count;
_Atomic uint64_t full_nodes;
_Atomic bool fds_change_unseen;

struct descriptor *descriptor_peek(int fd __attribute__((unused)))
{
	return &world.descriptor;
}

bool poll_is_safe(const struct descriptor *d __attribute__((unused)))
{
	return true;
}

long signals_precede_wake(struct thread *self __attribute__((unused)))
{
	return 0;
}

long hidden_create_epoll(struct hidden *owner)
{
	long fd = sys(SYS_epoll_create1, 0);

	owner->fd = (int)fd;
	return fd;
}

void policy_note_carrier(bool awake __attribute__((unused)),
			 bool others_wait __attribute__((unused)),
			 int64_t ran __attribute__((unused)),
			 unsigned switches __attribute__((unused)))
{
}

void policy_note_handoff(void)
{
}

bool policy_would_lease(struct thread *t __attribute__((unused)))
{
	return false;
}

bool policy_trusts_stalls(int64_t now __attribute__((unused)))
{
	return true;
}

bool policy_spares_tracer(int64_t now __attribute__((unused)))
{
	return false;
}

bool policy_is_shedding(void)
{
	return false;
}

void policy_note_own_wait(struct thread *self __attribute__((unused)))
{
}

int64_t policy_review(int64_t now __attribute__((unused)), bool active __attribute__((unused)))
{
	return NEVER;
}

void node_pin(const struct node *node __attribute__((unused)),
	      unsigned rank __attribute__((unused)), pid_t tid __attribute__((unused)))
{
}

void staff_follow_machine(int64_t now __attribute__((unused)))
{
}

bool class_admit(struct thread *t __attribute__((unused)), uint8_t *crowd __attribute__((unused)))
{
	return true;
}

bool class_order_spare(unsigned class __attribute__((unused)))
{
	return false;
}

void class_leave(struct thread *t __attribute__((unused)))
{
}

void class_leave_crowd(uint8_t *crowd __attribute__((unused)))
{
}

void topology_unpin(pid_t tid __attribute__((unused)))
{
}

struct thread *thread_find(pid_t id)
{
	return &world.threads[id - FIRST_VIRTUAL_ID];
}

struct thread *thread_find_and_lock(pid_t id)
{
	lock(&thread_find(id)->lock);
	return thread_find(id);
}

void thread_free(struct thread *t)
{
	t->state = THREAD_FREE;
}

_Atomic pid_t wakeful_tid;

void await_peer(_Atomic uint32_t *word, uint32_t value, const struct timespec *deadline)
{
	sys_futex_wait(word, value, deadline);
}

void backoff(unsigned *attempts __attribute__((unused)))
{
	explore_spin();
}

void lock_contended(_Atomic uint32_t *word)
{
	do
		explore_spin();
	while (!lock_word_try(word, RANK_NONE));
}

bool arch_may_dispatch_syscalls(void)
{
	return true;
}

long arch_dispatch_syscalls(bool on __attribute__((unused)))
{
	return 0;
}

int64_t stacks_trim(int64_t now __attribute__((unused)))
{
	return NEVER;
}

bool threads_worth_trimming(void)
{
	return false;
}

void threads_drain_caches(void)
{
}

void tls_use_blank(void)
{
}

void pages_unmap(void *pages __attribute__((unused)), size_t size __attribute__((unused)))
{
}

void pages_release(void *start __attribute__((unused)), size_t size __attribute__((unused)))
{
}

size_t text_format(char *text, size_t size __attribute__((unused)),
		   const char *format __attribute__((unused)), ...)
{
	return *text = 0;
}

void bases_settle(struct cpu *cpu, char *signal_stack __attribute__((unused)),
		  size_t size __attribute__((unused)))
{
	cpu_install(cpu);
}
