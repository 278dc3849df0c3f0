/* survey.h - the memory behind changes_survey, which also shows what a power cut did. */
#pragma once

struct error;
struct workspace;

/* For a new writable layer. */
int survey_begin(const struct workspace *workspace, struct error *err);
/* Before it is written again. After a restart, this is the last chance to find it suspect. */
int survey_resume(const struct workspace *workspace, struct error *err);
