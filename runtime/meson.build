# Vector registers and TLS belong to the program, so the runtime's code uses neither.
runtime_arguments = [
  '-mgeneral-regs-only',
  '-fno-stack-protector',
  '-fcf-protection=none',
  '-U_FORTIFY_SOURCE',
]
runtime_includes = include_directories('.', '../include')
zydis = cc.find_library('Zydis')

runtime_sources = files(
  'base/clock.c', 'base/lock.c', 'base/memory.c', 'base/options.c', 'base/slab.c', 'base/text.c',
  'arch/code.c', 'arch/cpu.c', 'arch/entry.S', 'arch/guarded.S', 'arch/handover.S',
  'arch/interrupt.c', 'arch/object.c', 'arch/patch.c', 'arch/plan.c', 'arch/sigframe.c',
  'arch/stacks.S', 'arch/vectors.c',
  'sched/cancel.c', 'sched/carrier.c', 'sched/cputime.c', 'sched/home.c', 'sched/idle.c',
  'sched/ids.c', 'sched/kernel/keeper.c', 'sched/kernel/kthread.c', 'numa/machine.c', 'sched/kernel/monitor.c',
  'sched/pick.c', 'numa/placement.c', 'sched/kernel/promote.c', 'sched/stack_region.c', 'sched/stacks.c',
  'sched/steal.c', 'sched/switch.c', 'sched/thread.c', 'sched/topology.c',
  'sched/wait.c', 'sched/wheel.c',
  'io/fd/descriptor.c', 'io/fd/hidden.c', 'io/poller.c', 'io/pool.c', 'io/readiness.c', 'io/ring.c',
  'io/fd/room.c',
  'syscall/thread/credentials.c', 'syscall/file/descriptors.c', 'syscall/file/files.c', 'syscall/futex/futex.c',
  'syscall/futex/futex2.c', 'syscall/futex/futex_pi.c', 'syscall/futex/futex_table.c', 'syscall/thread/identity.c',
  'syscall/file/io_call.c', 'syscall/thread/kernel_state.c', 'syscall/memory/mappings.c', 'syscall/net/messages.c',
  'syscall/file/numbers.c', 'syscall/file/paths.c', 'syscall/file/poll.c', 'syscall/proc/proc_files.c',
  'syscall/proc/proc_list.c', 'syscall/proc/proc_path.c', 'syscall/thread/process.c', 'syscall/futex/robust.c',
  'syscall/file/select.c', 'syscall/signal/signal_actions.c', 'syscall/signal/signal_calls.c',
  'syscall/signal/signal_catch.c', 'syscall/signal/signal_delivery.c', 'syscall/signal/signal_loan.c',
  'syscall/signal/signal_order.c', 'syscall/signal/signal_queue.c', 'syscall/signal/signal_relay.c',
  'syscall/signal/signalfd.c', 'syscall/net/sockets.c',
  'syscall/net/splice.c', 'syscall/memory/stack_calls.c', 'syscall/stats.c', 'syscall/table.c',
  'syscall/thread/thread.c', 'syscall/thread/thread_ids.c', 'syscall/time/time.c', 'syscall/time/timers.c',
  'syscall/net/transfer.c', 'syscall/net/vector_attempt.c',
  'api/alarm.c', 'api/chan.c', 'api/choice.c', 'api/context.c', 'api/coro.c', 'api/future.c',
  'api/gen.c', 'api/group.c', 'api/program.c', 'api/select.c', 'api/task.c', 'api/watch.c',
  'api/worker.c',
  'preload/activate.c', 'preload/clocks.c', 'preload/description.c', 'preload/locks.c',
)

# Link-time optimization would lose the string routines, which the compiler calls on its own, copy
# the probes, and drop the constructor's arguments.
runtime_apart = static_library('apart', 'base/string.c', 'sched/trace.c', 'preload/start.c',
  c_args: runtime_arguments,
  include_directories: runtime_includes,
  gnu_symbol_visibility: 'hidden')

libweft = shared_library('weft', runtime_sources,
  c_args: runtime_arguments + '-flto',
  include_directories: runtime_includes,
  link_whole: runtime_apart,
  # liburing is linked in and hidden, since the program may bring its own.
  dependencies: [cc.find_library('uring', static: true), zydis],
  gnu_symbol_visibility: 'hidden',
  link_args: runtime_arguments + cc.get_supported_link_arguments('-flto-partition=one') + [
    '-flto',
    '-Wl,-z,initfirst,-z,now,-z,nodelete',
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  ],
  link_depends: 'exports.map',
  soversion: 0,
  install: true)

# Makes the name that people preload a target that ninja knows.
custom_target(output: 'libweft.so', input: libweft, command: ['ln', '-sf', '@PLAINNAME@', '@OUTPUT@'])

# gdb loads this with the library: from its own folder under /usr, and elsewhere from beside it.
library_folder = get_option('prefix') / get_option('libdir')
gdb_script = fs.copyfile('../tools/gdb/weft-gdb.py', fs.name(libweft.full_path()) + '-gdb.py',
  install: true,
  install_dir: get_option('prefix') == '/usr' ? 'share/gdb/auto-load' + library_folder : library_folder)
