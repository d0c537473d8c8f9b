/* commands.h - the commands of weft-inspect. Each is called as command.h says. */
#pragma once

/* The `weft` that started this program, and the runtime that it would preload. */
extern const char *weft_program, *weft_library;

int advise_main(int argc, char **argv);
int core_main(int argc, char **argv);
int dump_main(int argc, char **argv);
int nodes_main(int argc, char **argv);
int trial_main(int argc, char **argv);
int set_main(int argc, char **argv);
int stat_main(int argc, char **argv);
int top_main(int argc, char **argv);
int trace_main(int argc, char **argv);
int why_main(int argc, char **argv);
