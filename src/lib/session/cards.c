/* `auto` goes by steps, each dearer than the last, and stops at the first that speaks against a
 * card: a plan for a typical card; a look at the real one, from a child process; its verdict, or
 * else the self-test; a plan at its measured rates. Only then does this process start a driver. */
#include "session/cards.h"

#include "base/pool.h"
#include "base/sizes.h"
#include "session/self_test.h"
#include "vulkan/vulkan.h"

/* For a typical driver to start, and to compile a kernel. */
static const double DRIVER_SECONDS = 0.5, KERNEL_SECONDS = 0.03;
/* The estimates are rough, so a card must promise to need at most this share of the CPU's time. */
static const double WORTHY_SHARE = 0.8;
/* A card is tested once it could save about as much as that takes. */
static const double WORTH_A_TEST_SECONDS = 5;

/* What the session knows of its card. */
struct card_state {
    struct verdict verdict;
    bool is_found;
    tnsr_error objection; /* a reason against it that will not go away */
};

static tnsr_status begin_card_state(struct session *session)
{
    if (!session->devices.card) {
        session->devices.card = ARENA_NEW(&session->arena, struct card_state, 1);
        TRY_ALLOC(session->devices.card, session->error);
    }
    return TNSR_OK;
}

static bool needs_test(const struct verdict *verdict)
{
    return !(verdict->failed & REQUIRED_FEATURES) &&
           verdict->card.features & ~verdict->passed & ~verdict->failed;
}

static bool may_test(const struct session *session)
{
    struct tuning tuning;
    return session->reporter.program && tuning_from_environment(&tuning, NULL) == TNSR_OK &&
           !tuning.skips_test;
}

/* Of many processes that start together, one tests, and the others take its verdict. */
static tnsr_status test_once(struct session *session, struct verdict *verdict)
{
    const struct card card = verdict->card;
    struct arena lock = {0};
    tnsr_status status = TNSR_OK;
    notify(&(struct notifier){session->settings->verbose ? session->reporter.notify
                                                         : session->reporter.advise,
                              session->reporter.user},
           "note: testing %s before its first use", card.name);
    verdict_lock(&card, &lock);
    verdict_load(verdict, &card);
    if (needs_test(verdict))
        status = self_test_run(session, &card, verdict, session->error);
    arena_free(&lock);
    return status;
}

/* Takes the features that failed from the card, or refuses it. */
static tnsr_status apply_verdict(const struct verdict *verdict, struct card *card,
                                 tnsr_error *error)
{
    card->features &= ~verdict->failed;
    if (!(verdict->failed & REQUIRED_FEATURES))
        return TNSR_OK;
    return with_hint(
        fail_device(error, "%s failed its self-test: %s", card->name,
                    verdict->reasons[__builtin_ctz(verdict->failed & REQUIRED_FEATURES)]),
        error, "use --device cpu; tnsr devices --test tries it again");
}

/* A software device is the reference for the kernels, and too slow to test unasked. */
static tnsr_status check_card(void *user, struct card *card, tnsr_error *error)
{
    struct session *session = user;
    struct verdict *verdict = &session->devices.card->verdict;
    if (session->devices.card->is_found && verdict->card.key != card->key)
        return fail_device(error, "vulkan: the devices have changed");
    if (!session->devices.card->is_found) {
        verdict_load(verdict, card);
        if (needs_test(verdict) && !card->is_software && may_test(session))
            TRY(test_once(session, verdict));
    }
    return apply_verdict(verdict, card, error);
}

static tnsr_status open_device(struct session *session, int index)
{
    struct arena *own;
    TRY(arena_child(&own, &session->arena, session->error));
    const tnsr_status status =
        vulkan_open(&session->devices.vulkan, own, index, (struct card_check){check_card, session},
                    session->error);
    if (status != TNSR_OK)
        arena_free(own);
    return status;
}

tnsr_status cards_open_named(struct session *session, int index)
{
    if (session->devices.vulkan)
        return TNSR_OK;
    TRY(begin_card_state(session));
    TRY(open_device(session, index));
    if (index == VULKAN_BEST)
        vulkan_note_software(session->devices.vulkan,
                             &(struct notifier){session->reporter.advise, session->reporter.user});
    return TNSR_OK;
}

tnsr_status cards_plan(struct session *session, const struct device *device,
                       const struct plan_request *work, bool may_share, struct arena *arena,
                       struct plan **plan)
{
    const struct plan_request request = {.roots = work->roots,
                                         .root_count = work->root_count,
                                         .device = device,
                                         .fallback = may_share ? session->devices.cpu : NULL,
                                         .memory = work->memory};
    TRY(plan_create(plan, arena, &request, session->error));
    for (int i = 0; i < (*plan)->pass_count; i++)
        if ((*plan)->passes[i]->device == device)
            TRY(vulkan_check(device, (*plan)->passes[i], session->error));
    return TNSR_OK;
}

/* The estimates are for all the machine's cores, so that --threads never changes the device, and
 * with it the result. */
struct estimates {
    struct session *session;
    const struct plan_request *work;
    struct arena *arena;
    struct plan **plan;
    double cpu_seconds, card_seconds;
};

/* Fails unless the plan there, with its transfers, is clearly the quicker. */
static tnsr_status try_card(struct estimates *c, const struct device *device, const double *rates,
                            double start_seconds)
{
    const struct device timed = rates ? vulkan_at_rates(device, rates) : *device;
    int kernels = 0;
    TRY(cards_plan(c->session, device, c->work, true, c->arena, c->plan));
    for (int i = 0; i < (*c->plan)->pass_count; i++) {
        const struct pass *pass = (*c->plan)->passes[i];
        for (int s = 0; s < pass->step_count && pass->device == device; s++)
            kernels += pass->steps[s]->kind != STEP_LOAD;
    }
    c->card_seconds = start_seconds + kernels * KERNEL_SECONDS +
                      plan_seconds(*c->plan, device, &timed, pool_default_threads());
    if (kernels > 0 && c->card_seconds <= WORTHY_SHARE * c->cpu_seconds)
        return TNSR_OK;
    return fail_device(c->session->error, "it needs about %.2g s, and %s %.2g s", c->cpu_seconds,
                       device->name, c->card_seconds);
}

void cards_give_up(struct session *session)
{
    session->devices.card->objection = *session->error;
}

static tnsr_status or_give_up(struct session *session, tnsr_status status)
{
    if (status != TNSR_OK)
        cards_give_up(session);
    return status;
}

static tnsr_status find_card(struct session *session)
{
    struct card card;
    TRY(card_may_be_taken(session->error));
    TRY(self_test_find(session, VULKAN_UNASKED, &card, session->error));
    verdict_load(&session->devices.card->verdict, &card);
    session->devices.card->is_found = true;
    return TNSR_OK;
}

static tnsr_status open_if_promising(struct estimates *c)
{
    struct session *session = c->session;
    struct verdict *verdict = &session->devices.card->verdict;
    struct device *imagined;
    TRY(vulkan_imagine_card(&imagined, c->arena, NULL, session->error));
    TRY(try_card(c, imagined, NULL, DRIVER_SECONDS));
    if (!session->devices.card->is_found)
        TRY(or_give_up(session, find_card(session)));
    if (needs_test(verdict) &&
        (c->cpu_seconds - c->card_seconds < WORTH_A_TEST_SECONDS || !may_test(session)))
        return fail_device(session->error, "%s has not been tested; tnsr devices --test does that",
                           verdict->card.name);
    if (needs_test(verdict))
        TRY(or_give_up(session, test_once(session, verdict)));
    struct card card = verdict->card;
    TRY(or_give_up(session, apply_verdict(verdict, &card, session->error)));
    TRY(vulkan_imagine_card(&imagined, c->arena, &card, session->error));
    TRY(try_card(c, imagined, verdict->rates, verdict->start_seconds));
    return or_give_up(session, open_device(session, card.index));
}

tnsr_status cards_plan_if_quicker(struct session *session, const struct plan_request *work,
                                  const struct plan *on_cpu, struct arena *arena,
                                  struct plan **plan)
{
    struct estimates c = {session, work, arena, plan,
                          plan_seconds(on_cpu, NULL, NULL, pool_default_threads())};
    if (c.cpu_seconds <= (session->devices.vulkan ? 0 : DRIVER_SECONDS) + KERNEL_SECONDS)
        return fail_device(session->error,
                           "it needs about %.2g s, which is less than a GPU takes to start",
                           c.cpu_seconds);
    TRY(begin_card_state(session));
    if (session->devices.card->objection.status != TNSR_OK)
        return (*session->error = session->devices.card->objection).status;
    if (!session->devices.vulkan)
        TRY(open_if_promising(&c));
    TRY(try_card(&c, session->devices.vulkan, session->devices.card->verdict.rates, 0));
    notify_verbose(&session->notifier, "auto: the CPU needs about %.2g s, and %s %.2g s",
                   c.cpu_seconds, session->devices.vulkan->name, c.card_seconds);
    return TNSR_OK;
}
