/* The program's entry: finds the command, runs it, prints its error, and handles signals. */
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/outfolder.h"
#include "base/text.h"
#include "command.h"
#include "formats/formats.h"
#include "jobs/job.h"
#include "session/self_test.h"
#include "vulkan/vulkan.h"

static const struct command *const commands[] = {
    &command_create,  &command_info,   &command_show, &command_reshape, &command_run_op,
    &command_convert, &command_concat, &command_diff, &command_devices};

static void print_overview(FILE *stream)
{
    fputs("tnsr: create, inspect, reshape, convert, compare and compute on tensors\n\nUsage: tnsr "
          "COMMAND [ARGUMENT]... [OPTION]...\n\nCommands:\n",
          stream);
    for (int i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nA tensor is named FILE[:NAME][@SPEC][[SLICE]], as in a.npy, m.h5:/w, out.bin@2x3xf16\n"
          "or 'a.npy[0,::2]'; - is standard input.\n\n"
          "  $ tnsr info model.safetensors\n"
          "  $ tnsr run-op -e 'np.abs(a - b).max()' a=a.npy b=b.npy\n"
          "  $ tnsr show 'sst.nc:sst[0]' --heatmap\n\n"
          "See tnsr COMMAND -h, man tnsr, and the cookbook in man tnsr-examples.\n",
          stream);
}

static const struct command *find_command(const char *name)
{
    for (int i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}

static tnsr_status refuse_command(struct words words, tnsr_error *error)
{
    static const char *const others[] = {"help", "--help", "--version"};
    struct nearest nearest = {.word = words.items[0]};
    for (int i = 0; i < COUNT_OF(others) + COUNT_OF(commands); i++)
        nearest_offer(&nearest,
                      i < COUNT_OF(others) ? others[i] : commands[i - COUNT_OF(others)]->name);
    error_set(error, TNSR_ERROR_USAGE, "unknown command '%s'", nearest.word);
    if (!habits_hint_command(words, error) && !nearest_hint(&nearest, error))
        error_hint(error, "tnsr help lists the commands");
    return TNSR_ERROR_USAGE;
}

static void print_notice(void *user, const char *line)
{
    (void)user;
    progress_clear();
    fprintf(stderr, "tnsr: %s\n", line);
}

static void print_line(void *user, const char *line)
{
    (void)user;
    puts(line);
}

static tnsr_status run_in_session(struct session *session, void *context)
{
    const struct invocation *invocation = context;
    const struct words arguments = invocation->arguments;
    for (int i = 0; i < arguments.count; i++)
        TRY(inputs_register(session, &arguments.items[i]));
    inputs_prefetch(session);
    return invocation->command->run(session, invocation->flags, invocation->arguments);
}

static tnsr_status run_command(struct invocation *invocation, tnsr_error *error)
{
    const struct settings *settings = &invocation->settings;
    struct reporter reporter = {.notify = print_notice,
                                .explain = print_line,
                                .program = "/proc/self/exe",
                                .advise = isatty(STDERR_FILENO) ? print_notice : NULL,
                                .show = isatty(STDOUT_FILENO) ? show_values : NULL};
    if (invocation->help) {
        help_print(invocation->command, invocation->help);
        return TNSR_OK;
    }
    if (!settings->no_progress && (settings->progress || isatty(STDERR_FILENO))) {
        reporter.progress = progress_update;
        progress_start(settings->progress);
    }
    const tnsr_status status = job_run(settings, &reporter, run_in_session, invocation, error);
    (status == TNSR_OK ? progress_finish : progress_clear)();
    return status;
}

static tnsr_status dispatch(char **words, int count, tnsr_error *error)
{
    const bool wants_help = strcmp(words[0], "help") == 0 || strcmp(words[0], "--help") == 0 ||
                            strcmp(words[0], "-h") == 0;
    if (strcmp(words[0], "--version") == 0) {
        printf("tnsr %s\n", tnsr_version());
        return TNSR_OK;
    }
    if (wants_help && (count == 1 || strcmp(words[1], "help") == 0)) {
        print_overview(stdout);
        return TNSR_OK;
    }
    /* Options may stand before the command too. */
    int at = wants_help;
    while (words[0][0] == '-' && at < count && !find_command(words[at]))
        at++;
    at = at < count ? at : wants_help;
    const struct command *command = find_command(words[at]);
    if (!command)
        return refuse_command((struct words){(const char **)words + at, count - at}, error);
    struct invocation invocation = {.command = command};
    if (wants_help)
        invocation.help = strcmp(words[0], "-h") == 0 ? HELP_BRIEF : HELP_FULL;
    memmove(words + 1, words, (size_t)at * sizeof *words);
    struct arena arena = {0};
    tnsr_status status =
        wants_help ? TNSR_OK : arguments_parse(&invocation, words + 1, count - 1, &arena, error);
    if (status == TNSR_OK)
        status = run_command(&invocation, error);
    arena_free(&arena);
    return status;
}

static void end_by_signal(int number)
{
    /* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c): these only remove files. */
    outfile_abandon();
    outfolder_abandon();
    /* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */
    signal(number, SIG_DFL);
    raise(number);
}

#ifndef TNSR_SANITIZED
/* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c): these only read, write and unlink. */
/* libhdf5 trusts the parts of a file that have no checksum, and a Vulkan driver may fail even after
 * its self-test. */
static void end_by_crash(int number)
{
    const char *file = h5_present_file();
    char line[PATH_MAX] = "tnsr: ";
    if (!file && !vulkan_is_in_use()) {
        end_by_signal(number);
        return;
    }
    outfile_abandon();
    outfolder_abandon();
    if (!file) {
        static const char text[] = "tnsr: vulkan: it crashed while the driver was in use\n  use "
                                   "--device cpu, and run tnsr devices --test\n";
        (void)!write(STDERR_FILENO, text, sizeof text - 1);
        _exit(TNSR_ERROR_DEVICE);
    }
    for (size_t used = strlen(line); *file && used < sizeof line / 2; file++)
        line[used++] = (char)((unsigned char)*file < ' ' || *file == 0x7f ? '?' : *file);
    const char *end = stpcpy(line + strlen(line), ": it is damaged, and libhdf5 crashed on it\n");
    (void)!write(STDERR_FILENO, line, (size_t)(end - line));
    _exit(TNSR_ERROR_DATA);
}
/* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */

static void catch_crashes(void)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
    static char stack[64 * 1024]; /* the crash may be an endless recursion */
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    for (int i = 0; i < COUNT_OF(crashes); i++)
        sigaction(crashes[i],
                  &(struct sigaction){.sa_handler = end_by_crash, .sa_flags = SA_ONSTACK}, NULL);
}
#endif

static void prepare_process(void)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (signal(endings[i], end_by_signal) == SIG_IGN)
            signal(endings[i], SIG_IGN);
    /* A closed pipe ends the program quietly, while a file size limit is an error to report. */
    signal(SIGPIPE, end_by_signal);
    signal(SIGXFSZ, SIG_IGN);
#ifndef TNSR_SANITIZED
    catch_crashes();
#endif

    /* Otherwise a file could be opened as a closed standard stream, and get its text. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 &&
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            _exit(TNSR_ERROR_DATA);
    /* tnsr has its own threads, so OpenBLAS need not start any. */
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
#ifdef __x86_64__
    /* OpenBLAS goes by the processor's model, and falls back to SSE3 on one that is newer than it.
     */
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
        setenv("OPENBLAS_CORETYPE", "SkylakeX", 0);
    else if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        setenv("OPENBLAS_CORETYPE", "Haswell", 0);
#endif
#ifdef M_MMAP_THRESHOLD
    /* Chunk buffers come and go with each tile, and fresh pages each time would be slow. */
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
#endif
}

static void print_error(const tnsr_error *error)
{
    fprintf(stderr, "tnsr: %s\n", error->message);
    for (const char *line = error->hint; *line; line += *line == '\n') {
        const int length = (int)strcspn(line, "\n");
        fprintf(stderr, "  %.*s\n", length, line);
        line += length;
    }
}

static int run_program(int argc, char **argv)
{
    tnsr_error error = {0};
    if (argc == 1 && strcmp(argv[0], SELF_TEST_NAME) == 0)
        return self_test_serve();
    if (argc < 2) {
        print_overview(stderr);
        return TNSR_ERROR_USAGE;
    }
    prepare_process();
    tnsr_status status = dispatch(argv + 1, argc - 1, &error);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status <= TNSR_ERROR_CHECK)
        status = fail_errno(&error, "standard output");
    if (status != TNSR_OK && error.message[0])
        print_error(&error);
    return (int)status;
}

/* All is written and closed by the end, and the handlers that drivers run at exit may crash. A
 * sanitizer needs its own to run. */
int main(int argc, char **argv)
{
#ifdef TNSR_SANITIZED
    return run_program(argc, argv);
#else
    vulkan_keep_drivers_loaded();
    _exit(run_program(argc, argv));
#endif
}
