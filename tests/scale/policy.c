/* The placement policy, on machines described by made-up sysfs and cgroup files. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "numa/placement.h"
#include "unit.h"

#define NODES "sys/devices/system/node/"

static char root[64];
static struct machine machine;
static struct placement plan;
static struct options wanted;
static char error[PLACEMENT_ERROR_BYTES];

static int make_root(void **state __attribute__((unused)))
{
	wanted = (struct options){ 0 };
	snprintf(root, sizeof(root), "/tmp/weft-policy.XXXXXX");
	return !mkdtemp(root);
}

static int remove_one(const char *path, const struct stat *status __attribute__((unused)),
		      int type __attribute__((unused)), struct FTW *walk __attribute__((unused)))
{
	return remove(path);
}

static int remove_root(void **state __attribute__((unused)))
{
	return nftw(root, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

__attribute__((format(printf, 2, 3))) static void put(const char *text, const char *name, ...)
{
	char path[256];
	int length = snprintf(path, sizeof(path), "%s/", root);
	va_list args;

	va_start(args, name);
	vsnprintf(path + length, sizeof(path) - length, name, args);
	va_end(args);
	for (char *slash = path + length; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}
	FILE *file = fopen(path, "we");

	assert_non_null(file);
	fprintf(file, "%s\n", text);
	fclose(file);
}

static void put_node(unsigned id, const char *cpus, const char *distances)
{
	put(cpus, NODES "node%u/cpulist", id);
	put(distances, NODES "node%u/distance", id);
}

static void set(const char *name, const char *value)
{
	for (size_t i = 0; i < option_count; i++)
		if (strcmp(option_specs[i].name, name) == 0)
			assert_true(option_parse(&option_specs[i], value, &wanted));
}

static bool place(const char *allowed, unsigned start_node)
{
	machine = (struct machine){ .start_node = start_node };
	assert_true(mask_parse(allowed, &machine.allowed));
	machine_read(&machine, root);
	if (!placement_restrict(&machine, &wanted, error))
		return false;
	placement_plan(&plan, &machine, &wanted);
	return true;
}

static const char *listed(const struct cpu_mask *mask)
{
	static char text[256];

	return mask_format(mask, text, sizeof(text));
}

/* For each node, "ID:CARRIERS@CPUS>MEMORY". */
static void expect(const char *allowed, unsigned start_node, const char *summary)
{
	char text[1024];
	int length = 0;

	assert_true(place(allowed, start_node));
	for (const struct node_plan *n = plan.nodes; n < plan.nodes + plan.node_count; n++)
		length += snprintf(text + length, sizeof(text) - length, " %d:%u@%s>%d", n->id,
				   n->carrier_count, listed(&n->cpus), n->memory_id);
	assert_string_equal(text + 1, summary);
}

/* Two sockets of four nodes, each node with 32 CPUs and two caches. */
static void put_large_machine(void)
{
	char cpus[32], distances[64];

	put("0-7", NODES "online");
	for (unsigned node = 0; node < 8; node++) {
		for (size_t other = 0; other < 8; other++)
			sprintf(distances + 3 * other, "%d ",
				other == node ? 10 : (other / 4 == node / 4 ? 12 : 32));
		snprintf(cpus, sizeof(cpus), "%u-%u", node * 32, node * 32 + 31);
		put_node(node, cpus, distances);
	}
	for (unsigned cpu = 0; cpu < 256; cpu++) {
		snprintf(cpus, sizeof(cpus), "%u-%u", cpu & ~15U, cpu | 15);
		put(cpus, "sys/devices/system/cpu/cpu%u/cache/index3/shared_cpu_list", cpu);
	}
}

TEST(without_sysfs_there_is_one_node)
{
	expect("0-3,8", 0, "0:5@0-3,8>-1");
	set("carriers", "64");
	expect("0-1", 0, "0:64@0-1>-1");
}

TEST(a_large_machine_has_a_carrier_for_each_cpu)
{
	struct cpu_mask cpus, used = { { 0 } };

	put_large_machine();
	assert_true(place("0-255", 0));
	assert_int_equal(plan.carrier_count, 256);
	assert_int_equal(plan.node_count, 8);
	assert_memory_equal(plan.nodes[2].by_distance, ((uint8_t[]){ 2, 3, 0, 1, 4, 5, 6, 7 }), 8);
	assert_memory_equal(plan.nodes[7].by_distance, ((uint8_t[]){ 7, 4, 5, 6, 0, 1, 2, 3 }), 8);
	for (unsigned i = 0; i < 256; i++) {
		const struct node_plan *node = &plan.nodes[i / 32];

		assert_int_equal(node->first_carrier + i % 32, i);
		assert_int_equal(node->memory_id, i / 32);
		assert_true(node->has_caches);
		placement_carrier_cpus(node, i % 32, PIN_NODE, &cpus);
		assert_int_equal(mask_count(&cpus), 32);
		placement_carrier_cpus(node, i % 32, PIN_CPU, &cpus);
		assert_int_equal(mask_count(&cpus), 1);
		mask_add(&used, mask_next(&cpus, 0));
	}
	assert_string_equal(listed(&used), "0-255");
}

TEST(few_carriers_stay_near_the_process)
{
	put_large_machine();
	set("carriers", "4");
	expect("0-255", 5, "5:4@160-191>-1");
	set("carriers", "40");
	expect("0-255", 7, "7:20@224-255>7 4:20@128-159>4");
	set("carriers", "1024");
	expect("0-2,32", 0, "0:768@0-2>0 1:256@32>1");
	set("pin", "None");
	expect("0-2,32", 0, "-1:1024@0-2,32>-1");
}

TEST(nodes_may_be_sparse_or_lack_cpus_or_memory)
{
	put("0,2,16,250", NODES "online");
	put("0,16,250", NODES "has_memory");
	put_node(0, "0,2", "10 30 20 40");
	put_node(2, "1,3", "30 10 15 40");
	put_node(16, "", "20 15 10 40");
	put_node(250, "9", "40 40 40 10");
	expect("0-3,9", 0, "0:2@0,2>0 2:2@1,3>16 250:1@9>250");
	machine.has_policy = true;
	placement_plan(&plan, &machine, &wanted);
	assert_int_equal(plan.nodes[0].memory_id, -1);
	set("nodes", "16");
	assert_false(place("0-3,9", 0));
	assert_string_equal(error,
			    "node 16 does not exist or is not allowed; usable nodes: 0,2,250");
}

TEST(lists_are_read_as_numactl_reads_them)
{
	put_large_machine();
	set("nodes", "!0-5");
	expect("0-255", 0, "6:32@192-223>6 7:32@224-255>7");
	set("nodes", "+1");
	expect("64-127", 2, "3:32@96-127>-1");
	set("nodes", "ALL");
	set("cpus", " 1 - 2, 40 ");
	expect("0-255", 0, "0:2@1-2>0 1:1@40>1");
	assert_false(place("0-31", 0));
	assert_string_equal(error, "CPU 40 does not exist or is not allowed; usable CPUs: 0-31");
	set("cpus", "!0-31");
	assert_false(place("0-31", 0));
	assert_string_equal(error, "the list leaves no CPU; usable CPUs: 0-31");
}

TEST(the_tightest_cgroup_v2_quota_caps_the_carriers)
{
	put("0::/a/b/c", "proc/thread-self/cgroup");
	put("30 2 0:26 / /my\\040groups rw shared:4 - cgroup2 cgroup2 rw",
	    "proc/thread-self/mountinfo");
	put("max 100000", "my groups/a/b/c/cpu.max");
	expect("0-15", 0, "0:16@0-15>-1");
	put("800000 100000", "my groups/a/b/cpu.max");
	put("250000 100000", "my groups/a/cpu.max");
	expect("0-15", 0, "0:3@0-15>-1");
	expect("0-1", 0, "0:2@0-1>-1");
}

TEST(so_does_a_v1_quota_seen_from_a_container)
{
	put("5:cpuset:/other\n4:cpu,cpuacct:/docker/x\n0::/", "proc/thread-self/cgroup");
	put("30 2 0:26 /docker/x /cg/cpuset ro - cgroup cgroup rw,cpuset\n"
	    "31 2 0:27 /docker/x /cg/cpu ro - cgroup cgroup rw,cpu,cpuacct",
	    "proc/thread-self/mountinfo");
	put("100000", "cg/cpu/cpu.cfs_period_us");
	put("-1", "cg/cpu/cpu.cfs_quota_us");
	expect("0-15", 0, "0:16@0-15>-1");
	put("5000", "cg/cpu/cpu.cfs_quota_us");
	expect("0-15", 0, "0:1@0-15>-1");
}

TEST(the_tightest_pids_max_limits_the_threads)
{
	struct machine_rules rules;

	assert_true(machine_pids_max(root) < 0);
	put("8:pids:/x\n0::/a/b", "proc/thread-self/cgroup");
	put("30 2 0:26 / /v2 rw - cgroup2 cgroup2 rw\n"
	    "31 2 0:27 / /v1 rw - cgroup cgroup rw,pids",
	    "proc/thread-self/mountinfo");
	put("max", "v2/a/b/pids.max");
	assert_int_equal(machine_pids_max(root), 0);
	put("900", "v1/x/pids.max");
	assert_int_equal(machine_pids_max(root), 900);
	put("30", "v2/a/pids.max");
	put("0", "proc/sys/kernel/threads-max"); /* so this process's RLIMIT_NPROC is stock */
	machine_read_rules(&rules, root);
	assert_int_equal(machine_thread_limit(&rules, 0).most, 30);
	assert_string_equal(machine_thread_limit(&rules, 0).source, "pids.max");
	assert_int_equal(machine_thread_limit(&rules, 5000).most, 5000);
	assert_null(machine_thread_limit(&rules, UNLIMITED_THREADS).source);
}

TEST(the_rules_come_from_proc)
{
	struct machine_rules rules;

	put("1001", "proc/sys/kernel/threads-max");
	put("2", "proc/sys/vm/overcommit_memory");
	put("         0          0 4294967295", "proc/self/uid_map");
	machine_read_rules(&rules, root);
	assert_int_equal(rules.stock_processes, 500);
	assert_true(rules.strict_overcommit && rules.root_is_real);
	put("1", "proc/sys/vm/overcommit_memory");
	put("         0     100000      65536", "proc/self/uid_map");
	machine_read_rules(&rules, root);
	assert_false(rules.strict_overcommit || rules.root_is_real);
}

#define WITH_ROOT(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_ROOT(without_sysfs_there_is_one_node),
		WITH_ROOT(a_large_machine_has_a_carrier_for_each_cpu),
		WITH_ROOT(few_carriers_stay_near_the_process),
		WITH_ROOT(nodes_may_be_sparse_or_lack_cpus_or_memory),
		WITH_ROOT(lists_are_read_as_numactl_reads_them),
		WITH_ROOT(the_tightest_cgroup_v2_quota_caps_the_carriers),
		WITH_ROOT(so_does_a_v1_quota_seen_from_a_container),
		WITH_ROOT(the_tightest_pids_max_limits_the_threads),
		WITH_ROOT(the_rules_come_from_proc),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
