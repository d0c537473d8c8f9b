/* programs.h - loads a view's eBPF programs and attaches them, until the tool exits. */
#pragma once

#include "trace/session.h"

/* `library` is the runtime's file. Each of these dies on failure, saying what right it takes. */
struct trace_bpf *programs_load(const struct trace_options *options, const struct layout *layout);
void programs_attach(struct trace_bpf *programs, const struct trace_options *options, int library);
void programs_visit_threads(struct trace_bpf *programs, const char *name);
__attribute__((noreturn)) void refused(const char *what, const char *capability);
