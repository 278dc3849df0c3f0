/* boundary.h - turn a stored sandbox into a plan, and have its back end raise that. */
#pragma once

#include "isolate/plan.h"
#include "keeper/state.h"

/* Settles box.meta.controls. The caller may do other work until boundary_await. */
int boundary_start(struct keeper *keeper, struct plan *plan, struct error *err);
/* Returns once init is ready for commands. */
int boundary_await(struct keeper *keeper, struct error *err);
/* Returns once every process inside has ended. */
void boundary_destroy(struct keeper *keeper);
