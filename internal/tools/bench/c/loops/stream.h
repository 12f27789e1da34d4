// A stream is a command queue with its own kernel and buffer, used by one thread. Its functions exit
// on an OpenCL error, and count the calls and commands that the benchmark expects in a trace. The
// counted functions must match loopFunctions in loops.go.
#ifndef STREAM_H
#define STREAM_H

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdbool.h>

// ELEMENT_COUNT is the number of floats in a stream's buffer, and so the largest global size.
enum { ELEMENT_COUNT = 1024, DEFAULT_GLOBAL_SIZE = 64, CACHE_LINE_SIZE = 64 };

#define CHECK_STATUS(status) check_status(status, __FILE__, __LINE__)

// The objects that all streams share.
typedef struct {
  cl_device_id device;
  bool is_cpu;
  cl_context context;
  cl_program program;
} device_context;

// The alignment keeps the counters of different threads in different cache lines.
typedef struct {
  _Alignas(CACHE_LINE_SIZE) cl_command_queue queue;
  cl_kernel kernel;
  cl_mem buffer;
  bool is_cpu;
  long call_count;
  long command_count;
} stream;

void check_status(cl_int status, const char *file, int line);

// Returns zeroed heap memory, or exits.
void *allocate_array(size_t count, size_t element_size);

// Creates the objects of a stream and runs its kernel once, so that the driver has compiled it.
void open_stream(stream *s, const device_context *shared, cl_command_queue_properties properties, int step_count);
void close_stream(stream *s);

void set_argument(stream *s, cl_kernel kernel, cl_uint index, size_t size, const void *value);

// Sets the loop count of the stream's kernel, which determines its duration. step_count is for a GPU.
void set_step_count(stream *s, int step_count);

// In the enqueue functions, wait_event points to a wait list of one event. It and event may be NULL.
void launch_kernel(stream *s, cl_kernel kernel, const size_t *global_size, const cl_event *wait_event, cl_event *event);
void write_buffer(stream *s, cl_bool blocking, size_t size, const void *data, const cl_event *wait_event,
                  cl_event *event);

// Both of these block.
void read_buffer(stream *s, size_t size, void *data);
void *map_buffer(stream *s, size_t size);

void unmap_buffer(stream *s, void *address);
void flush_queue(stream *s);
void finish_queue(stream *s);
cl_ulong get_timestamp(stream *s, cl_event event, cl_profiling_info name);

// Does nothing if event is NULL.
void release_event(stream *s, cl_event event);

#endif
