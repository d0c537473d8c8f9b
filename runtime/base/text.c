#include "base/text.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/sys.h"

enum { LINE_BYTES = 512, PATIENCE_MS = 1000 };

struct output {
	char *at, *end;
};

static void put_text(struct output *out, const char *text)
{
	while (*text && out->at < out->end)
		*out->at++ = *text++;
}

static void put_number(struct output *out, uint64_t value, unsigned base)
{
	char digits[24], *first = digits + sizeof(digits) - 1;

	*first = '\0';
	do
		*--first = "0123456789abcdef"[value % base];
	while (value /= base);
	put_text(out, first);
}

static size_t format_list(char *buffer, size_t size, const char *format, va_list args)
{
	struct output out = { buffer, buffer + size - 1 };

	for (; *format; format++) {
		if (*format != '%' || *++format == '%') {
			put_text(&out, (char[]){ *format, '\0' });
			continue;
		}
		bool is_long = *format == 'l';

		format += is_long;
		if (*format == 's') {
			put_text(&out, va_arg(args, const char *));
		} else if (*format == 'd') {
			int64_t value = is_long ? va_arg(args, long) : va_arg(args, int);

			put_text(&out, value < 0 ? "-" : "");
			put_number(&out, value < 0 ? -(uint64_t)value : (uint64_t)value, 10);
		} else {
			put_number(&out, is_long ? va_arg(args, uint64_t) : va_arg(args, unsigned),
				   *format == 'x' ? 16 : 10);
		}
	}
	*out.at = '\0';
	return out.at - buffer;
}

size_t text_format(char *buffer, size_t size, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	size_t length = format_list(buffer, size, format, args);
	va_end(args);
	return length;
}

static struct {
	bool noted, usable, plain;
	_Atomic bool stalled; /* its reader has kept one message waiting */
	dev_t device;
	ino_t inode;
} destination;

static bool is_journal(const struct stat *file, const char *journal)
{
	uint64_t device, inode;

	return journal && text_number(&journal, 10, &device) && *journal++ == ':' &&
	       text_number(&journal, 10, &inode) && device == file->st_dev && inode == file->st_ino;
}

void stderr_note(const char *journal)
{
	struct stat file = { 0 };

	destination.noted = true;
	destination.usable = !sys(SYS_newfstatat, 2, "", &file, AT_EMPTY_PATH) &&
			     (!S_ISSOCK(file.st_mode) || is_journal(&file, journal));
	destination.device = file.st_dev;
	destination.inode = file.st_ino;
}

void stderr_keep_to_write(bool plain)
{
	destination.plain = plain;
}

bool stderr_takes_messages(void)
{
	struct stat file = { 0 };

	return !destination.noted ||
	       (destination.usable && !sys(SYS_newfstatat, 2, "", &file, AT_EMPTY_PATH) &&
		file.st_dev == destination.device && file.st_ino == destination.inode);
}

/* A message must not stop the program, nor send it a signal. */
static void write_message(const char *line, size_t length)
{
	struct pollfd room = { .fd = 2, .events = POLLOUT };
	const struct timespec now = { 0, 0 };
	sigbits mask = sys_sigmask(SIG_SETMASK, ALL_SIGNALS);
	long result = sys_poll(&room, 1, LOAD(&destination.stalled, relaxed) ? 0 : PATIENCE_MS);

	if (!result)
		STORE(&destination.stalled, true, relaxed);
	else if (!(room.revents & (POLLERR | POLLHUP)) && stderr_takes_messages())
		result = sys(SYS_write, 2, line, length);
	if (result == -EPIPE || result == -EFBIG) {
		sigbits raised = SIGBIT(result == -EPIPE ? SIGPIPE : SIGXFSZ);

		sys(SYS_rt_sigtimedwait, &raised, NULL, &now, sizeof(raised));
	}
	sys_sigmask(SIG_SETMASK, mask);
}

static void say_list(const char *format, va_list args)
{
	char line[LINE_BYTES];
	size_t length = text_format(line, sizeof(line), "weft: ");

	length += format_list(line + length, sizeof(line) - length, format, args);
	for (size_t i = 0; i < length; i++)
		if ((unsigned char)line[i] < ' ' || line[i] == '\x7f')
			line[i] = '?';
	line[length++] = '\n';
	if (!stderr_takes_messages())
		return;
	if (destination.plain)
		sys(SYS_write, 2, line, length);
	else
		write_message(line, length);
}

void say(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say_list(format, args);
	va_end(args);
}

void fatal(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say_list(format, args);
	va_end(args);
	sys_sigaction(SIGABRT, &(struct kernel_sigaction){ .handler = SIG_DFL }, NULL);
	sys_sigmask(SIG_UNBLOCK, SIGBIT(SIGABRT));
	sys(SYS_tkill, sys(SYS_gettid), SIGABRT);
	for (;;)
		sys(SYS_exit_group, 128 + SIGABRT); /* process 1 ignores the signal */
}

const char *text_after(const char *text, const char *prefix)
{
	while (*prefix)
		if (*text++ != *prefix++)
			return NULL;
	return text;
}

bool text_number(const char **text, unsigned base, uint64_t *value)
{
	const char *start = *text;

	for (*value = 0;; ++*text) {
		char c = **text;
		unsigned digit = c >= '0' && c <= '9' ? (unsigned)c - '0' :
				 c >= 'a' && c <= 'f' ? (unsigned)c - 'a' + 10 :
							base;

		if (digit >= base)
			return *text != start;
		if (__builtin_mul_overflow(*value, base, value) ||
		    __builtin_add_overflow(*value, digit, value))
			return false;
	}
}

bool text_field(const char **line, const char *key, unsigned base, uint64_t *value)
{
	while (**line == ' ')
		++*line;
	*line = text_after(*line, key);
	while (*line && **line == ' ')
		++*line;
	return *line && text_number(line, base, value);
}

int text_read_lines(const char *path, void (*each)(const char *line, void *data), void *data)
{
	char block[1024], line[LINE_BYTES];
	size_t length = 0;
	long got, fd = sys_open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return (int)fd;
	while ((got = sys(SYS_read, fd, block, sizeof(block))) > 0) {
		for (long i = 0; i < got; i++) {
			if (block[i] == '\n') {
				line[length] = '\0';
				each(line, data);
				length = 0;
			} else if (length < sizeof(line) - 1) {
				line[length++] = block[i];
			}
		}
	}
	sys(SYS_close, fd);
	return (int)got;
}
