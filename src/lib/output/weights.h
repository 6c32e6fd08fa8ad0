/* What becomes of a quantised weight's scales, when plain floats take the place of its codes. */
#ifndef TNSR_OUTPUT_WEIGHTS_H
#define TNSR_OUTPUT_WEIGHTS_H

#include "output/result.h"

/* For --each, whose lead has been taken as it is stored. If some results are its weights as floats,
 * then the rest, which may be NULL, becomes that of the plain model. */
tnsr_status weights_drop_scales(struct session *session, struct results *results,
                                struct selection *lead, struct selection *rest);

/* What goes from a model, when results are written into it or over it. */
struct absorption {
    struct names names; /* sorted */
    bool leaves_others; /* some weights stay quantised */
};

tnsr_status weights_find_absorbed(struct session *session, const struct results *results,
                                  struct selection *old, struct absorption *absorption);

/* Whether a model's tensor goes into a model. */
bool weights_go_to_model(const struct session *session, struct tensor_ref tensor);

#endif
