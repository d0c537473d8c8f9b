/* metrics.h - a service's totals in Prometheus's text format. Each process has series of its own,
 * since a sum would fall whenever one ends, and Prometheus would take that for a restart. */
#pragma once

#include "process/service.h"

void metrics_print(const struct service *service);
