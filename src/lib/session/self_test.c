/* The parent's side of the self-test. After a crash or a hang it fails the feature that was being
 * tried. After any failure, a new child goes on with the rest. */
#include "session/self_test.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* For one check, with the compiling of its kernels, which a software device is slow at. */
enum { CHECK_SECONDS = 30, SOFTWARE_CHECK_SECONDS = 120 };

struct child {
    pid_t pid;
    int socket;
    char fate[64]; /* why it did not finish */
};

/* What a driver prints must not mix with a tensor on standard output. */
static tnsr_status start_child(struct child *child, const char *program, tnsr_error *error)
{
    char *const words[] = {SELF_TEST_NAME, NULL};
    posix_spawn_file_actions_t actions;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_device(error, "the self-test cannot start: %s", strerror(errno));
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], SELF_TEST_FD);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    const int failure = posix_spawn(&child->pid, program, &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    child->socket = ends[0];
    if (!failure)
        return TNSR_OK;
    close(ends[0]);
    return fail_device(error, "the self-test cannot start: %s: %s", program, strerror(failure));
}

static bool has_ended(const struct self_test_state *state)
{
    return state->is_done || state->error.status != TNSR_OK ||
           state->verdict.failed >> state->suspect & 1;
}

/* False if the child fell silent. */
static bool listen_to(const struct child *child, struct self_test_state *state, int64_t seconds)
{
    struct pollfd watched = {child->socket, POLLIN};
    for (struct self_test_state heard; !has_ended(state);) {
        const int ready = poll(&watched, 1, (int)(1000 * seconds));
        if (ready == 0)
            return false;
        if (ready < 0 && errno == EINTR)
            continue;
        if (recv(child->socket, &heard, sizeof heard, MSG_DONTWAIT) != sizeof heard)
            break;
        *state = heard;
    }
    return true;
}

/* One that is stuck in the kernel cannot be killed, and is left behind. */
static int end_child(const struct child *child)
{
    enum { TRIES = 2000 };
    int status = 0;
    close(child->socket);
    kill(child->pid, SIGKILL);
    for (int i = 0; i < TRIES && waitpid(child->pid, &status, WNOHANG) == 0; i++)
        poll(NULL, 0, 1);
    return status;
}

static tnsr_status run_child(const struct session *session, struct child *child,
                             struct self_test_state *state, tnsr_error *error)
{
    struct tuning tuning;
    TRY(tuning_from_environment(&tuning, error));
    const int64_t usual = state->verdict.card.is_software ? SOFTWARE_CHECK_SECONDS : CHECK_SECONDS;
    const int64_t seconds = tuning.wait_seconds ? tuning.wait_seconds : usual;
    TRY(start_child(child, session->reporter.program, error));
    state->suspect = FEATURE_TRANSFERS;
    snprintf(state->doing, sizeof state->doing, "starting the driver");
    const bool answered = send(child->socket, state, sizeof *state, MSG_NOSIGNAL) < 0 ||
                          listen_to(child, state, seconds);
    const int status = end_child(child);
    /* That is the kernel's doing, or a person's, and not the driver's. */
    if (answered && !has_ended(state) && WIFSIGNALED(status) &&
        (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM))
        return fail_device(error, "the self-test was killed, perhaps for lack of memory");
    if (!answered)
        snprintf(child->fate, sizeof child->fate, "it hung for %" PRId64 " s", seconds);
    else if (WIFSIGNALED(status))
        snprintf(child->fate, sizeof child->fate, "it crashed (%s)", strsignal(WTERMSIG(status)));
    else
        snprintf(child->fate, sizeof child->fate, "it ended the process");
    if (state->error.status != TNSR_OK)
        *error = state->error;
    return state->error.status;
}

tnsr_status self_test_find(const struct session *session, int index, struct card *card,
                           tnsr_error *error)
{
    struct self_test_state state = {.only_finds = true, .verdict.card.index = index};
    struct child child;
    if (!session->reporter.program)
        return card_find(card, index, error);
    TRY(run_child(session, &child, &state, error));
    *card = state.verdict.card;
    return state.is_done ? TNSR_OK : fail_device(error, "vulkan: %s: %s", state.doing, child.fate);
}

void self_test_blame(struct self_test_state *state, const char *what)
{
    struct verdict *verdict = &state->verdict;
    verdict->passed &= ~((feature_set)1 << state->suspect);
    verdict->failed |= (feature_set)1 << state->suspect;
    snprintf(verdict->reasons[state->suspect], sizeof *verdict->reasons, "%.60s: %.96s",
             state->doing, what);
}

tnsr_status self_test_run(const struct session *session, const struct card *card,
                          struct verdict *verdict, tnsr_error *error)
{
    struct self_test_state state = {.verdict.card = *card};
    struct child child;
    while (!state.is_done && !(state.verdict.failed & REQUIRED_FEATURES)) {
        TRY(run_child(session, &child, &state, error));
        if (!has_ended(&state))
            self_test_blame(&state, child.fate);
    }
    *verdict = state.verdict;
    verdict_save(verdict);
    return TNSR_OK;
}
