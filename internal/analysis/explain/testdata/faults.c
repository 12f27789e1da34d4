// faults misuses OpenCL in each way that cltap explains, and comes close in ways that it must not.
// For each case it prints a name and the status. No other call fails.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CASE(name, call) printf("%s\t%d\n", name, (int)(call))
// MADE is CASE for a call that takes &status.
#define MADE(name, call) ((void)(call), CASE(name, status))
#define SIZES(...) ((size_t[]){__VA_ARGS__})

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_int status;
static char host[1 << 16];

static const char *source =
    "kernel void blur(global int *to, global int *from, int radius) { to[0] = from[0] + radius; }\n"
    "kernel void share(global int *to, local int *scratch, float4 scale) { scratch[0] = scale.x; to[0] = scratch[0]; }\n"
    "__attribute__((reqd_work_group_size(4, 2, 1))) kernel void tile(global int *to) { to[0] = 1; }\n";

static cl_mem buffer(cl_mem_flags flags, size_t size) { return clCreateBuffer(context, flags, size, NULL, &status); }
static cl_program from(const char *text) { return clCreateProgramWithSource(context, 1, &text, NULL, &status); }

static cl_ulong limit(cl_device_info query) {
  cl_ulong values[8] = {0};
  clGetDeviceInfo(device, query, sizeof values, values, NULL);
  return values[0];
}

static cl_int launch(cl_kernel kernel, cl_uint dimensions, const size_t *global, const size_t *local) {
  return clEnqueueNDRangeKernel(queue, kernel, dimensions, NULL, global, local, 0, NULL, NULL);
}

static cl_int read_bytes(cl_mem from, size_t offset, size_t size) {
  return clEnqueueReadBuffer(queue, from, CL_TRUE, offset, size, host, 0, NULL, NULL);
}

static void kernels(void) {
  cl_mem data = buffer(0, 4096);
  cl_int radius = 1;
  cl_kernel blur = clCreateKernel(program, "blur", NULL), share = clCreateKernel(program, "share", NULL);
  cl_kernel tile = clCreateKernel(program, "tile", NULL);
  clSetKernelArg(blur, 0, sizeof data, &data);
  CASE("two unset", launch(blur, 1, SIZES(4), NULL));
  clSetKernelArg(blur, 1, sizeof data, &data);
  CASE("wide scalar", clSetKernelArg(blur, 2, 8, host));
  CASE("one unset", launch(blur, 1, SIZES(4), NULL));
  CASE("no value", clSetKernelArg(blur, 2, 4, NULL));
  CASE("index over", clSetKernelArg(blur, 3, 4, &radius));
  CASE("last index", clSetKernelArg(blur, 2, 4, &radius));
  CASE("all set", launch(blur, 1, SIZES(4), SIZES(4)));
  CASE("short handle", clSetKernelArg(share, 0, 4, &data));
  CASE("short vector", clSetKernelArg(share, 2, 4, host));
  CASE("whole vector", clSetKernelArg(share, 2, 16, host));
  CASE("local with value", clSetKernelArg(share, 1, 4, host));
  CASE("empty local", clSetKernelArg(share, 1, 0, NULL));
  clSetKernelArg(share, 0, sizeof data, &data);
  clSetKernelArg(tile, 0, sizeof data, &data);

  size_t most;
  clGetKernelWorkGroupInfo(blur, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL);
  CASE("uneven", launch(blur, 1, SIZES(4096), SIZES(100)));
  CASE("uneven rows", launch(blur, 2, SIZES(8, 9), SIZES(4, 2)));
  CASE("uneven at the limit", launch(blur, 1, SIZES(most + 1), SIZES(most)));
  CASE("large group", launch(blur, 1, SIZES(2 * most), SIZES(2 * most)));
  CASE("large plane", launch(blur, 2, SIZES(most, 2), SIZES(most, 2)));
  CASE("no dimensions", launch(blur, 0, SIZES(4), NULL));
  CASE("four dimensions", launch(blur, 4, SIZES(1, 1, 1, 1), NULL));
  CASE("other tile", launch(tile, 2, SIZES(8, 8), SIZES(2, 2)));
  CASE("uneven tiles", launch(tile, 2, SIZES(9, 8), SIZES(4, 2)));
  CASE("no tile", launch(tile, 2, SIZES(8, 8), NULL));
  clFinish(queue);
}

static void limits(void) {
  cl_mem data = buffer(0, 4096);
  cl_kernel share = clCreateKernel(program, "share", NULL);
  clSetKernelArg(share, 0, sizeof data, &data);
  clSetKernelArg(share, 1, limit(CL_DEVICE_LOCAL_MEM_SIZE) * 2, NULL);
  clSetKernelArg(share, 2, 16, host);
  CASE("local memory over", launch(share, 1, SIZES(4), SIZES(4)));
  clSetKernelArg(share, 1, limit(CL_DEVICE_LOCAL_MEM_SIZE), NULL);
  CASE("local memory fits", launch(share, 1, SIZES(4), SIZES(4)));
  size_t widest = limit(CL_DEVICE_MAX_WORK_ITEM_SIZES);
  CASE("wide group", launch(share, 1, SIZES(2 * widest), SIZES(2 * widest)));
  CASE("no range", launch(share, 1, NULL, NULL));
  CASE("empty range", launch(share, 2, SIZES(4, 0), NULL));
  clFinish(queue);
}

static void buffers(void) {
  cl_mem data = buffer(0, 4096), large = buffer(0, 16384);
  CASE("long read", read_bytes(data, 0, 9000));
  CASE("read to the end", read_bytes(data, 96, 4000));
  CASE("read one over", read_bytes(data, 97, 4000));
  CASE("read to nowhere", clEnqueueReadBuffer(queue, data, CL_TRUE, 0, 4096, NULL, 0, NULL, NULL));
  CASE("long write", clEnqueueWriteBuffer(queue, data, CL_TRUE, 0, 9000, host, 0, NULL, NULL));
  MADE("long map", clEnqueueMapBuffer(queue, data, CL_TRUE, CL_MAP_READ, 0, 9000, 0, NULL, NULL, &status));
  CASE("copy to small", clEnqueueCopyBuffer(queue, large, data, 0, 0, 9000, 0, NULL, NULL));
  CASE("copy over itself", clEnqueueCopyBuffer(queue, data, data, 0, 99, 100, 0, NULL, NULL));
  CASE("copy beside itself", clEnqueueCopyBuffer(queue, data, data, 0, 101, 100, 0, NULL, NULL));
  CASE("odd pattern", clEnqueueFillBuffer(queue, data, host, 3, 0, 12, 0, NULL, NULL));
  CASE("ragged fill", clEnqueueFillBuffer(queue, data, host, 8, 0, 12, 0, NULL, NULL));
  CASE("whole fill", clEnqueueFillBuffer(queue, data, host, 4, 0, 12, 0, NULL, NULL));
#define RECT(region, pitch) \
  clEnqueueReadBufferRect(queue, data, CL_TRUE, SIZES(0, 0, 0), SIZES(0, 0, 0), region, pitch, 0, 0, 0, host, 0, NULL, NULL)
  CASE("tall rectangle", RECT(SIZES(64, 65, 1), 0));
  CASE("whole rectangle", RECT(SIZES(64, 64, 1), 0));
  CASE("flat rectangle", RECT(SIZES(64, 64, 0), 0));
  CASE("narrow pitch", RECT(SIZES(64, 4, 1), 32));

  MADE("empty buffer", buffer(0, 0));
  MADE("huge buffer", buffer(0, limit(CL_DEVICE_MAX_MEM_ALLOC_SIZE) * 64));
  MADE("copy of nothing", buffer(CL_MEM_COPY_HOST_PTR, 64));
  MADE("unused pointer", clCreateBuffer(context, 0, 64, host, &status));
  MADE("used pointer", clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 64, host, &status));
  MADE("both ways only", buffer(CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY, 64));
  MADE("unknown flag", buffer(CL_MEM_READ_ONLY | 1 << 27, 64));
#define PART(origin, size) clCreateSubBuffer(data, 0, CL_BUFFER_CREATE_TYPE_REGION, SIZES(origin, size), &status)
  MADE("long part", PART(1024, 4000));
  MADE("misaligned part", PART(3, 64));
  MADE("aligned part", PART(1024, 3072));
  CASE("read of sealed", read_bytes(buffer(CL_MEM_HOST_WRITE_ONLY, 64), 0, 64));
  CASE("read of readable", read_bytes(buffer(CL_MEM_HOST_READ_ONLY, 64), 0, 64));
  CASE("no buffer", read_bytes(NULL, 0, 64));
  clFinish(queue);
}

static cl_mem image(cl_channel_order order, cl_channel_type type, size_t width, size_t height) {
  cl_image_desc description = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = width, .image_height = height};
  return clCreateImage(context, 0, &(cl_image_format){order, type}, &description, NULL, &status);
}

static void images(void) {
  cl_mem bytes = image(CL_RGBA, CL_UNORM_INT8, 32, 16), floats = image(CL_RGBA, CL_FLOAT, 32, 16);
  size_t widest = limit(CL_DEVICE_IMAGE2D_MAX_WIDTH);
  MADE("wide image", image(CL_RGBA, CL_UNORM_INT8, widest + 1, 1));
  MADE("widest image", image(CL_RGBA, CL_UNORM_INT8, widest, 1));
  MADE("flat image", image(CL_RGBA, CL_UNORM_INT8, 32, 0));
  MADE("rare format", image(CL_RGBx, CL_UNORM_SHORT_555, 32, 16));
  MADE("unsupported format", image(CL_INTENSITY, CL_SNORM_INT16, 32, 16));
#define PIXELS(origin, region) clEnqueueReadImage(queue, bytes, CL_TRUE, origin, region, 0, 0, host, 0, NULL, NULL)
  CASE("pixels over", PIXELS(SIZES(0, 1, 0), SIZES(32, 16, 1)));
  CASE("all pixels", PIXELS(SIZES(0, 0, 0), SIZES(32, 16, 1)));
  CASE("no depth", PIXELS(SIZES(0, 0, 0), SIZES(32, 16, 0)));
  CASE("mixed formats", clEnqueueCopyImage(queue, bytes, floats, SIZES(0, 0, 0), SIZES(0, 0, 0), SIZES(1, 1, 1), 0, NULL, NULL));
}

static void programs(void) {
  cl_program broken = from("kernel void k(global int *to) { to[0] = missing_name; }"), unbuilt = from(source);
  CASE("bad source", clBuildProgram(broken, 0, NULL, "", NULL, NULL));
  MADE("kernel of failed", clCreateKernel(broken, "k", &status));
  MADE("kernel of unbuilt", clCreateKernel(unbuilt, "blur", &status));
  CASE("bad option", clBuildProgram(unbuilt, 0, NULL, "-no-such-option", NULL, NULL));
  cl_program caller = from("void absent(void); kernel void k(void) { absent(); }");
  clCompileProgram(caller, 0, NULL, "", 0, NULL, NULL, NULL, NULL);
  MADE("missing function", clLinkProgram(context, 0, NULL, "", 1, &caller, NULL, NULL, &status));
  MADE("misspelt kernel", clCreateKernel(program, "blurr", &status));
  MADE("right kernel", clCreateKernel(program, "blur", &status));
}

static void contexts(void) {
  cl_device_id found;
  cl_context other = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  CASE("foreign buffer", read_bytes(clCreateBuffer(other, 0, 64, NULL, NULL), 0, 64));
  CASE("own buffer", read_bytes(buffer(0, 64), 0, 64));
  CASE("no such type", clGetDeviceIDs(platform, CL_DEVICE_TYPE_CUSTOM, 1, &found, NULL));
  CASE("unknown query", clGetDeviceInfo(device, 0x7777, 8, host, NULL));
  cl_device_id both[2];
  cl_uint count;
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, both, &count);
  if (count > 1) MADE("foreign device", clCreateCommandQueueWithProperties(context, both[1], NULL, &status));
  MADE("no sources", clCreateProgramWithSource(context, 0, &source, NULL, &status));
}

static void events(void) {
  cl_ulong time;
  cl_event user = clCreateUserEvent(context, NULL), plain, held;
  cl_mem data = buffer(0, 64);
  cl_queue_properties profiling[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
  cl_command_queue timed = clCreateCommandQueueWithProperties(context, device, profiling, NULL);
#define TIME(event) clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL)
  clEnqueueReadBuffer(queue, data, CL_TRUE, 0, 64, host, 0, NULL, &plain);
  CASE("time on plain queue", TIME(plain));
  CASE("time of user event", TIME(user));
  clEnqueueReadBuffer(timed, data, CL_FALSE, 0, 64, host, 1, &user, &held);
  CASE("time too soon", TIME(held));
  CASE("count without list", clEnqueueReadBuffer(queue, data, CL_TRUE, 0, 64, host, 2, NULL, NULL));
  CASE("list without count", clEnqueueReadBuffer(queue, data, CL_TRUE, 0, 64, host, 0, &plain, NULL));
  CASE("null in list", clEnqueueReadBuffer(queue, data, CL_TRUE, 0, 64, host, 2, ((cl_event[]){plain, NULL}), NULL));
  CASE("status of command", clSetUserEventStatus(plain, CL_COMPLETE));
  CASE("running status", clSetUserEventStatus(user, CL_RUNNING));
  CASE("first status", clSetUserEventStatus(user, CL_COMPLETE));
  CASE("second status", clSetUserEventStatus(user, CL_COMPLETE));
  clFinish(timed);
  CASE("time in time", TIME(held));
  cl_event failed = clCreateUserEvent(context, NULL);
  clSetUserEventStatus(failed, -7);
  CASE("wait for failed", clWaitForEvents(2, ((cl_event[]){user, failed})));
}

static void handles(void) { CASE("kernel as buffer", read_bytes((cl_mem)clCreateKernel(program, "blur", NULL), 0, 64)); }

static void released(void) {
  // Most drivers crash on an object that is gone. A sub-buffer keeps this one alive inside the
  // driver, which then refuses it as an image.
  cl_mem data = buffer(0, 4096);
  PART(0, 64);
  clRetainMemObject(data);
  clReleaseMemObject(data);
#define AS_IMAGE clEnqueueReadImage(queue, data, CL_TRUE, SIZES(0, 0, 0), SIZES(1, 1, 1), 0, 0, host, 0, NULL, NULL)
  CASE("still retained", AS_IMAGE);
  clReleaseMemObject(data);
  CASE("released", AS_IMAGE);
}

static void set_exec_info(void) {
  CASE("unknown setting", clSetKernelExecInfo(clCreateKernel(program, "blur", NULL), 0x7777, 8, host));
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } groups[] = {{"kernels", kernels},   {"limits", limits}, {"buffers", buffers}, {"images", images},
                {"programs", programs}, {"contexts", contexts},  {"events", events},   {"released", released},
                {"handles", handles}, {"settings", set_exec_info}};
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 1;
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  program = from(source);
  if (clBuildProgram(program, 0, NULL, "-cl-kernel-arg-info -cl-std=CL1.2", NULL, NULL)) return 1;
  for (int i = 1; i < argc; i++)
    for (size_t g = 0; g < sizeof groups / sizeof *groups; g++)
      if (strcmp(argv[i], groups[g].name) == 0) groups[g].run();
  return 0;
}
