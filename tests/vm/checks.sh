# shellcheck shell=dash
# The checks that run in the guest, in two groups, with a line of verdict for each.

attempt() {
	timeout -s KILL 120 "$@" >/output 2>&1 </dev/null
}

# Usage: check NAME PATTERN COMMAND...
check() {
	local name=$1 pattern=$2 status=0
	shift 2
	attempt "$@" || status=$?
	if [ $status = 77 ]; then
		echo "SKIP $name: $(head -n 1 /output)"
	elif [ $status = 0 ] && grep -Eq "$pattern" /output; then
		echo "PASS $name: $(grep -E -m 1 "$pattern" /output)"
	else
		cat /output
		echo "FAIL $name: status $status, wanted '$pattern'"
	fi
}

run="weft run --require"

# shellcheck disable=SC2086
pinning() {
	check pin-node '0xf carriers 0x3 0x3 0xc 0xc$' $run affinity
	check pin-cpu '0xf carriers 0x1 0x2 0x4 0x8$' $run --pin cpu affinity
	check pin-none '0xf carriers 0xf 0xf 0xf 0xf$' $run --pin none affinity
	check taskset '0xe carriers 0x2 0xc 0xc$' taskset -c 1-3 $run affinity
	check nodes '0xc carriers 0xc 0xc$' $run --nodes 1 affinity
}

# shellcheck disable=SC2086
homes() {
	# The kernel places a leased thread, and these check the carriers.
	local run="$run --policy virtual"
	check balanced 'at home' $run whereabouts balanced
	check overloaded 'at home' $run whereabouts overloaded
	check incoming 'at home' $run whereabouts incoming
	check one-node 'at home' $run --nodes 1 whereabouts only 1
	check numactl-cpus 'at home' numactl --cpunodebind 0 $run whereabouts only 0
	check numactl-memory 'at home' numactl --membind 1 $run whereabouts stacks 1
}

# shellcheck disable=SC2086
limits() {
	check doctor 'node 1: 2 carriers on CPUs 2-3, stacks on node 1' weft doctor
	check doctor-nodes 'node 1: CPUs 2-3, [0-9]+ MiB, distances 20 10' weft doctor
	check doctor-guards 'limited +guard regions' weft doctor
	check stack-reuse 'threads created=[1-9]' $run --stats stack_reuse

	echo 1000 >/proc/sys/vm/max_map_count
	# glibc's own cache would hold every mapping that there is.
	check map-count 'threads created=[1-9]' env GLIBC_TUNABLES=glibc.pthread.stack_cache_size=0 \
		$run --stats crowd limit 350 500

	mount -t cgroup2 none /sys/fs/cgroup
	echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
	mkdir /sys/fs/cgroup/capped
	echo 150000 100000 >/sys/fs/cgroup/capped/cpu.max
	echo $$ >/sys/fs/cgroup/capped/cgroup.procs
	check quota 'carriers (0x3 0x3|0xc 0xc)$' $run affinity
}

# shellcheck disable=SC2086
clocks() {
	check clock-step-native 'both woke' clock_step --set-this-machines-clock
	check clock-step 'priority=1' $run --stats clock_step --set-this-machines-clock
}

placement() {
	clocks
	pinning
	homes
	limits
}

# Only the kernel can say that the guest lacks something, or that the case is wrong.
# Usage: check_case IO PROGRAM [ARGUMENT...]
# shellcheck disable=SC2086
check_case() {
	local name="${2##*/}/$1" io=$1 began status=0 native=0
	shift
	began=$(date +%s)
	attempt $run --stats --io "$io" "$@" || status=$?
	if [ $status = 0 ] && grep -q 'threads created=[1-9]' /output; then
		echo "PASS $name: $(($(date +%s) - began)) s"
		return
	fi
	mv /output /output-under-weft
	attempt "$@" || native=$?
	if [ $native = 77 ]; then
		echo "SKIP $name: $(head -n 1 /output)"
		return
	fi
	cat /output-under-weft
	if [ $native != 0 ]; then
		cat /output
		echo "FAIL $name: on kernel threads too: status $native, and $status under weft"
	elif [ $status != 0 ]; then
		echo "FAIL $name: only under weft: status $status"
	else
		echo "FAIL $name: only under weft: made no virtual thread"
	fi
}
