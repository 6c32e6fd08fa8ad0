/* Opening a session's Vulkan device, and deciding whether `auto` should use it. */
#ifndef TNSR_SESSION_CARDS_H
#define TNSR_SESSION_CARDS_H

#include "plan/plan.h"
#include "session/session.h"

/* Opens the device that the user named. One that has no verdict is tested first. */
tnsr_status cards_open_named(struct session *session, int index);
/* Plans the same work for a Vulkan device, and fails where that cannot run it. With `may_share`,
 * the CPU takes the steps that the device lacks. */
tnsr_status cards_plan(struct session *session, const struct device *device,
                       const struct plan_request *work, bool may_share, struct arena *arena,
                       struct plan **plan);
/* For `auto`: opens a card and plans for it, or fails with the reason to stay on the CPU. */
tnsr_status cards_plan_if_quicker(struct session *session, const struct plan_request *work,
                                  const struct plan *on_cpu, struct arena *arena,
                                  struct plan **plan);
/* After the failure in the session's error, `auto` leaves the card alone. */
void cards_give_up(struct session *session);

#endif
