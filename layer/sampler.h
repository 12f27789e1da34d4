// Chooses which commands are timed on the device, so that timing costs about 1% of elapsed time.
//
// The budget is a debt that each timed command adds to, and that elapsed time pays off. Without debt every command
// is timed. With debt, a command is timed with a probability proportional to the time that it stands for: the longer
// of its group's mean duration and the mean interval between the group's commands. So each group gets about the same
// number of samples in a second, and rare or long commands are always timed.
#ifndef CLTAP_SAMPLER_H
#define CLTAP_SAMPLER_H

#include "base.h"

// A group is the commands of one function, kernel and device whose sizes have the same binary logarithm.
struct command_group;

struct command_group *find_command_group(unsigned function, uint32_t kernel_label, uint64_t device_number,
                                         uint64_t size);
// Returns 0 if a command enqueued at `time` is not to be timed. Otherwise returns N, where 1/N was the probability.
// `cost` is the time in nanoseconds that timing it would take from the program.
uint32_t choose_sample(struct command_group *group, uint64_t time, uint64_t cost);
void add_measured_duration(struct command_group *group, uint64_t duration);

#endif
