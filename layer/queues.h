// Enables profiling on a program's queues, and makes the queues and their events behave as if it had not.
//
// NVIDIA's driver is slower over every command of a profiling queue, and decides at each enqueue whether to profile.
// So when commands are sampled, its queues stay as the program created them, and profiling is enabled only around a
// timed command. Other queues are created with profiling.
//
// Handles here are the driver's.
#ifndef CLTAP_QUEUES_H
#define CLTAP_QUEUES_H

#include "call.h"

struct queue_request {
  unsigned function; // FUNCTION_clCreateCommandQueue takes `bits`, and the others take `list`
  cl_context context;
  cl_device_id device;
  cl_command_queue_properties bits;
  const cl_queue_properties *list;

  // Set by create_queue.
  size_t list_length; // without the terminator
  bool is_timed;
  bool is_nvidia;
  bool is_profiling_added;
  bool is_profiling_toggled;
};

cl_command_queue create_queue(struct call *call, struct queue_request *request, cl_int *errcode_ret);
// Comes once the new queue has its record, which may be NULL.
void init_queue_timing(struct call *call, const struct queue_request *request, struct object *queue);

// These two enclose the enqueueing of a timed command.
void begin_profiled_enqueue(const struct call *call, struct object *queue);
void end_profiled_enqueue(const struct call *call, struct object *queue);

// These three stand in for clGetCommandQueueInfo, clSetCommandQueueProperty and clGetEventProfilingInfo.
cl_int get_queue_info(struct call *call, cl_command_queue queue, cl_command_queue_info name, size_t capacity,
                      void *value, size_t *size);
cl_int set_queue_property(struct call *call, cl_command_queue queue, cl_command_queue_properties properties,
                          cl_bool enable, cl_command_queue_properties *old_properties);
cl_int get_event_times(const struct call *call, cl_event event, cl_profiling_info name, size_t capacity, void *value,
                       size_t *size);

// Reports whether the driver would refuse, untraced, to run the call's command buffer on its `queue_count` queues.
bool would_refuse_command_buffer(struct call *call, cl_uint queue_count);

#endif
