#include "preload/description.h"

#include "api/coro.h"
#include "api/group.h"
#include "api/task.h"
#include "arch/patch/sites.h"
#include "base/options.h"
#include "preload/activate.h"
#include "sched/carrier.h"
#include "sched/trace.h"
#include "syscall/thread/last_thread.h"

#define ADDRESS(name, object)                        \
	{                                            \
		"address." name, (uintptr_t)(object) \
	}
#define FIELD(name, type, member)                   \
	{                                           \
		name, offsetof(struct type, member) \
	}
#define REGISTER(name, member) FIELD("register." name, thread, context.member)
#define PARKED(name, reason)                             \
	{                                                \
		"reason." name, REASON_PARKED + (reason) \
	}

_Static_assert(sizeof(options.policy) == sizeof(uint32_t), "tools write four bytes");

_Static_assert(offsetof(weft_coro, job) == offsetof(weft_task, job), "tools read both alike");

EXPORTED const struct description_entry weft_description[] = {
	{ DESCRIPTION_MAGIC, DESCRIPTION_VERSION },
	ADDRESS("active", &arch_active),
	ADDRESS("decline_reason", &decline_reason), /* a pointer to text, or NULL */
	ADDRESS("excluded", &is_excluded),
	ADDRESS("departure", &last_departure),
	{ "departure.for_good", DEPARTURE_FOR_GOOD },
	ADDRESS("policy", &options.policy),
	ADDRESS("first_kthread", &kthread_records),
	ADDRESS("chunk_count", &thread_records.chunk_count),
	ADDRESS("chunks", &thread_records.chunks[0].objects),

	/* What tools may write to the four bytes at `address.policy`. */
	{ "policy.auto", POLICY_AUTOMATIC },
	{ "policy.virtual", POLICY_VIRTUAL },
	{ "policy.kernel", POLICY_KERNEL },

	/* Threads lie in chunks, whose addresses are `chunk.stride` apart. A free one has id 0. */
	{ "chunk.stride", sizeof(struct slab_chunk) },
	{ "chunk.threads", SLAB_CHUNK_OBJECTS },
	{ "thread.size", sizeof(struct thread) },
	FIELD("thread.id", thread, id),
	FIELD("thread.name", thread, name),
	FIELD("thread.state", thread, state),
	FIELD("thread.call", thread, call),
	FIELD("thread.entry", thread, context.entry),
	FIELD("thread.kthread", thread, run.kthread),
	FIELD("thread.own_kthread", thread, place.own_kthread),
	FIELD("thread.leased", thread, place.leased),
	FIELD("thread.cpu_ticks", thread, cpu_ticks),
	FIELD("thread.clear_id_at", thread, task.clear_id_at),
	FIELD("thread.left_at", thread, trace.left_at),
	FIELD("thread.reason", thread, trace.reason),
	{ "state.parked", THREAD_PARKED },
	{ "entry.interrupted", ENTRY_INTERRUPTED },

	/* The program's registers, valid unless `kthread.program` is set on the thread's carrier.
	 */
	CONTEXT_REGISTERS(REGISTER),
	REGISTER("eflags", flags),
	/* Valid while the thread is on no carrier, unless `thread.saved_wide` is set. */
	FIELD("thread.xmm", thread, context.xmm),
	FIELD("thread.mxcsr", thread, context.mxcsr),
	FIELD("thread.saved_wide", thread, context.saved_wide),

	/* A kernel thread's GS base is its record. */
	FIELD("kthread.next", kthread, older),
	FIELD("kthread.tid", kthread, tid),
	FIELD("kthread.role", kthread, role),
	FIELD("kthread.current", kthread, current),
	FIELD("kthread.carrier", kthread, carrier),
	FIELD("kthread.leased_to", kthread, lease.thread),
	/* A reason is a position among the `counter.` entries. base/cause.h has the rest. */
	FIELD("kthread.lease_reason", kthread, lease.reason),
	FIELD("kthread.lease_call", kthread, lease.call),
	FIELD("kthread.cause", kthread, promotion.cause),
	FIELD("kthread.dismissed", kthread, promotion.ended),
	FIELD("kthread.cpu_mark_ticks", kthread, cpu_mark.ticks),
	FIELD("kthread.cpu_mark_ns", kthread, cpu_mark.time),
	FIELD("kthread.node", kthread, node),
	FIELD("kthread.switched_at", kthread, switched_at),
	FIELD("kthread.waits_since", kthread, tenant.waits_since),
	FIELD("kthread.program", kthread, cpu.program),
	FIELD("kthread.switches", kthread, switches),
	FIELD("kthread.stack", kthread, cpu.stack),
	{ "kthread.size", sizeof(struct kthread) },
	{ "kthread.stacks_below", KTHREAD_STACKS_BYTES },

	ADDRESS("latency", latency_records),
	{ "latency.records", LATENCY_RECORDS },
	{ "latency.size", sizeof(struct latency_record) },
	FIELD("latency.buckets", latency_record, buckets),
	FIELD("latency.total_ns", latency_record, total_ns),
	{ "role.carrier", KTHREAD_CARRIER },
	{ "role.promoted", KTHREAD_PROMOTED },
	{ "role.pool", KTHREAD_POOL },
	FIELD("carrier.index", carrier, index),

	FIELD("carrier.holder", carrier, holder),
	FIELD("carrier.first_holder", carrier, first_holder),
	FIELD("carrier.cpu_offset", carrier, cpu_offset),
	FIELD("carrier.run_next", carrier, run_next),
	FIELD("carrier.queue_head", carrier, queue.head),
	FIELD("carrier.queue_tail", carrier, queue.tail),
	FIELD("carrier.inbox_length", carrier, inbox.length),
	FIELD("node.index", node, index),
	FIELD("node.ready_length", node, ready.length),
	FIELD("node.hogs_length", node, hogs.length),

	/* Syscall instructions that have trapped. An unused record has address 0. */
	ADDRESS("traps", &patch_traps),
	ADDRESS("sites", site_records),
	ADDRESS("site_count", &site_record_count),
	{ "site.size", sizeof(struct site) },
	FIELD("site.address", site, address),
	FIELD("site.number", site, number),
	FIELD("site.traps", site, traps),

	/* The API's work that has no thread. A chain is the address of its first job, that of its
	 * last, and its length. A list is the address of its first link, and a link that of the
	 * next and the previous. */
	ADDRESS("job_queues", job_queues),
	{ "job_queue.count", MAX_QUEUES },
	{ "job_queue.size", sizeof(struct job_queue) },
	FIELD("job_queue.chains", job_queue, generations),
	{ "job_queue.chain_count", GENERATIONS },
	ADDRESS("groups", &queueing_groups.groups),
	FIELD("group.link", weft_group, link),
	FIELD("group.first_job", weft_group, first_queued),
	{ "task.size", sizeof(weft_task) },
	FIELD("task.job", weft_task, job),
	FIELD("task.next", weft_task, job.next),
	FIELD("task.kind", weft_task, job.kind),
	FIELD("task.name", weft_task, name),
	FIELD("task.function", weft_task, function),
	{ "kind.coroutine",
	  JOB_STEP }, /* such a job is no task, but lies in its record as in one */
	ADDRESS("coroutines", &coro_registers[0].coroutines),
	{ "coroutine.lists", CORO_REGISTERS },
	{ "coroutine.list_stride", sizeof(struct coro_register) },
	{ "coroutine.size", sizeof(weft_coro) }, /* its name follows, if it has one */
	FIELD("coroutine.link", weft_coro, link),
	FIELD("coroutine.is_named", weft_coro, job.is_named),
	FIELD("coroutine.activity", weft_coro, job.activity),
	FIELD("coroutine.function", weft_coro, function),
	FIELD("coroutine.line", weft_coro, place),
	{ "activity.running", CORO_RUNNING },
	{ "activity.parked", CORO_PARKED }, /* and up, in the order of the reasons from "futex" */

	{ "reason.new", REASON_NEW },
	{ "reason.yield", REASON_YIELD },
	{ "reason.preempted", REASON_PREEMPTED },
	{ "reason.move", REASON_MOVE },
	{ "reason.exit", REASON_EXIT },
	PARKED("futex", WAIT_FUTEX),
	PARKED("sleep", WAIT_SLEEP),
	PARKED("read", WAIT_READ),
	PARKED("write", WAIT_WRITE),
	PARKED("poll", WAIT_POLL),
	PARKED("ring", WAIT_RING),
	PARKED("pool", WAIT_POOL),
	PARKED("signal", WAIT_SIGNAL),
	PARKED("promotion", WAIT_PROMOTION),
	PARKED("channel", WAIT_CHANNEL),
	PARKED("select", WAIT_SELECT),
	PARKED("task", WAIT_TASK),
	PARKED("idle_worker", WAIT_IDLE_WORKER),

#define X(name, group, key) FIELD("counter." group "." key, kthread, counters.values[COUNT_##name]),
	COUNTERS(X)
#undef X
		{ "", 0 },
};
