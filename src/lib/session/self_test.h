/* The self-test of a Vulkan device. It runs in a child process, so that a driver which crashes or
 * hangs only fails it. */
#ifndef TNSR_SESSION_SELF_TEST_H
#define TNSR_SESSION_SELF_TEST_H

#include "session/session.h"
#include "vulkan/card.h"

/* The program is the child when it is started under this name. It then only calls this. */
#define SELF_TEST_NAME "tnsr-self-test"
int self_test_serve(void);

/* As card_find, but in a child if the session can start one. */
tnsr_status self_test_find(const struct session *session, int index, struct card *card,
                           tnsr_error *error);
/* Tests the card's features, measures its rates, and keeps the verdict. A feature that fails is no
 * error; one is where no verdict could be reached, as on a card whose memory is taken. */
tnsr_status self_test_run(const struct session *session, const struct card *card,
                          struct verdict *verdict, tnsr_error *error);

/* What passes between the two, as whole messages on this descriptor of the child's. The parent
 * sends one to start it, and the child one before each thing that it tries. */
enum { SELF_TEST_FD = 3 };

struct self_test_state {
    bool only_finds, is_done;
    struct verdict verdict;
    enum feature suspect; /* if no more is heard */
    char doing[96];
    tnsr_error error; /* where no verdict could be reached */
};

/* Fails the suspect. */
void self_test_blame(struct self_test_state *state, const char *what);

#endif
