#include "trace/command.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/trace_gates.h"
#include "commands.h"

enum { EXIT_CANNOT_EXECUTE = 126 };

static volatile pid_t running;
static int gate[2];

__attribute__((noreturn)) static void await_release(char **words)
{
	char text[NAME_BYTES];
	int mark;

	close(gate[1]);
	if (read(gate[0], &mark, sizeof(mark)) != sizeof(mark))
		_exit(EXIT_FAILURE);
	g_snprintf(text, sizeof(text), "%d", mark);
	if (mark >= 0)
		setenv(TRACE_MARK_VARIABLE, text, true);
	execvp(words[0], words);
	int cause = errno;

	error(0, cause, "cannot run '%s'", words[0]);
	_exit(EXIT_CANNOT_EXECUTE + (cause == ENOENT));
}

pid_t command_start(const struct trace_options *options)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	pid_t pid;

	if (!options->native)
		g_strv_builder_add_many(builder, weft_program, "run", "--", NULL);
	g_strv_builder_addv(builder, (const char **)options->command);
	g_auto(GStrv) words = g_strv_builder_end(builder);

	if (pipe2(gate, O_CLOEXEC) || (pid = fork()) < 0)
		die("cannot start the command: %s", g_strerror(errno));
	if (!pid)
		await_release(words);
	close(gate[0]);
	running = pid;
	atexit(command_dismiss);
	return pid;
}

void command_release(int mark)
{
	if (write(gate[1], &mark, sizeof(mark)) != sizeof(mark))
		die("cannot start the command: %s", g_strerror(errno));
}

void command_dismiss(void)
{
	pid_t pid = running;

	running = 0;
	if (pid)
		kill(pid, SIGTERM);
}

/* A command that outlasts the trace is asked to end, and that is not its failure. */
int command_finish(bool has_ended)
{
	pid_t pid = running;
	int status = 0;

	if (!has_ended)
		command_dismiss();
	running = 0;
	if (waitpid(pid, &status, 0) < 0)
		die("cannot wait for the command: %s", g_strerror(errno));
	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	return !has_ended && WTERMSIG(status) == SIGTERM ? EXIT_SUCCESS : 128 + WTERMSIG(status);
}
