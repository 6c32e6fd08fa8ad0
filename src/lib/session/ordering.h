/* Sorts and quantiles of rows that are too long for a tile. */
#ifndef TNSR_SESSION_ORDERING_H
#define TNSR_SESSION_ORDERING_H

#include "session/session.h"

/* Writes the values of a gufunc that orders, whose operand must bear being read several times. */
tnsr_status ordering_run(struct session *session, const struct node *node, struct bytes *result);

#endif
