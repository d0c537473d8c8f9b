#include "sched/base/hooks.h"

struct sched_hooks sched_hooks;
