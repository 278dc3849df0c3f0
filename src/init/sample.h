/* sample.h - what the workload is using, for the limits that the keeper watches. */
#pragma once

#include "init/init.h"

/* Sends MSG_SAMPLED. */
void sample_answer(const struct init *init, const struct sample_request *request);
