// pipeline finds the edges in a short film. Each frame is uploaded, blurred, run through a Sobel
// filter and reduced to a count of edge pixels for each row, which the host checks.
//
//   cc -O2 pipeline.c -o pipeline -lOpenCL
//   pipeline [FRAMES]
//
// It is written as OpenCL programs should be: one build, kernels and buffers made once, transfers
// that do not block, one wait at the end, and everything released.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(status) check(status, __LINE__)
#define STRING(x) #x
#define DEFINE(name) " -D" #name "=" EXPAND(name)
#define EXPAND(x) STRING(x)

#define WIDTH 1024
#define HEIGHT 768
#define PIXELS ((size_t)WIDTH * HEIGHT)
#define MAX_FRAMES 256

enum { BLUR, EDGES, COUNT, STAGES };

static const char *source =
    "int at(global const uchar *image, int dx, int dy) {\n"
    "  int x = clamp((int)get_global_id(0) + dx, 0, WIDTH - 1);\n"
    "  int y = clamp((int)get_global_id(1) + dy, 0, HEIGHT - 1);\n"
    "  return image[y * WIDTH + x];\n"
    "}\n"
    "kernel void blur(global const uchar *in, global uchar *out) {\n"
    "  int sum = 0;\n"
    "  for (int dy = -2; dy <= 2; dy++)\n"
    "    for (int dx = -2; dx <= 2; dx++) sum += at(in, dx, dy);\n"
    "  out[get_global_id(1) * WIDTH + get_global_id(0)] = sum / 25;\n"
    "}\n"
    "kernel void edges(global const uchar *in, global uchar *out) {\n"
    "  int gx = 0, gy = 0;\n"
    "  for (int i = -1; i <= 1; i++) {\n"
    "    gx += (i ? 1 : 2) * (at(in, 1, i) - at(in, -1, i));\n"
    "    gy += (i ? 1 : 2) * (at(in, i, 1) - at(in, i, -1));\n"
    "  }\n"
    "  out[get_global_id(1) * WIDTH + get_global_id(0)] = gx * gx + gy * gy > 300 * 300;\n"
    "}\n"
    "kernel void count_rows(global const uchar *in, global uint *counts) {\n"
    "  uint count = 0;\n"
    "  for (int x = 0; x < WIDTH; x++) count += in[get_global_id(0) * WIDTH + x];\n"
    "  counts[get_global_id(0)] = count;\n"
    "}\n";

static void check(cl_int status, int line) {
  if (status == CL_SUCCESS) return;
  fprintf(stderr, "pipeline.c:%d: OpenCL error %d\n", line, status);
  exit(1);
}

static cl_device_id first_device(void) {
  cl_platform_id platforms[16];
  cl_uint count;
  cl_device_id device = NULL;
  CHECK(clGetPlatformIDs(16, platforms, &count));
  for (cl_uint i = 0; i < count && i < 16; i++)
    if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS) return device;
  CHECK(CL_DEVICE_NOT_FOUND);
  return NULL;
}

// The film is a bright bar that moves right on a dark ground.
static unsigned char *make_film(int frames) {
  unsigned char *film = calloc(frames, PIXELS);
  if (!film) CHECK(CL_OUT_OF_HOST_MEMORY);
  for (int frame = 0; frame < frames; frame++)
    for (int y = 0; y < HEIGHT; y++) memset(film + frame * PIXELS + y * WIDTH + 16 + 3 * frame, 250, 64);
  return film;
}

int main(int argc, char **argv) {
  int frames = argc > 1 ? atoi(argv[1]) : 8;
  if (argc > 2 || frames < 1 || frames > MAX_FRAMES) {
    fprintf(stderr, "usage: pipeline [FRAMES], from 1 to %d\n", MAX_FRAMES);
    return 2;
  }
  unsigned char *film = make_film(frames);
  static cl_uint counts[MAX_FRAMES][HEIGHT];

  cl_int status;
  cl_device_id device = first_device();
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
  CHECK(status);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
  CHECK(status);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
  CHECK(status);
  CHECK(clBuildProgram(program, 1, &device, DEFINE(WIDTH) DEFINE(HEIGHT), NULL, NULL));

  // Stage i reads buffer i and writes buffer i + 1.
  cl_mem buffers[STAGES + 1];
  for (int i = 0; i <= STAGES; i++) {
    buffers[i] = clCreateBuffer(context, CL_MEM_READ_WRITE, i < STAGES ? PIXELS : sizeof *counts, NULL, &status);
    CHECK(status);
  }
  const char *names[STAGES] = {"blur", "edges", "count_rows"};
  cl_kernel kernels[STAGES];
  for (int i = 0; i < STAGES; i++) {
    kernels[i] = clCreateKernel(program, names[i], &status);
    CHECK(status);
    CHECK(clSetKernelArg(kernels[i], 0, sizeof(cl_mem), &buffers[i]));
    CHECK(clSetKernelArg(kernels[i], 1, sizeof(cl_mem), &buffers[i + 1]));
  }

  const size_t image[] = {WIDTH, HEIGHT}, rows[] = {HEIGHT};
  for (int frame = 0; frame < frames; frame++) {
    CHECK(clEnqueueWriteBuffer(queue, buffers[0], CL_FALSE, 0, PIXELS, film + frame * PIXELS, 0, NULL, NULL));
    CHECK(clEnqueueNDRangeKernel(queue, kernels[BLUR], 2, NULL, image, NULL, 0, NULL, NULL));
    CHECK(clEnqueueNDRangeKernel(queue, kernels[EDGES], 2, NULL, image, NULL, 0, NULL, NULL));
    CHECK(clEnqueueNDRangeKernel(queue, kernels[COUNT], 1, NULL, rows, NULL, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(queue, buffers[STAGES], CL_FALSE, 0, sizeof *counts, counts[frame], 0, NULL, NULL));
  }
  CHECK(clFinish(queue));

  for (int i = 0; i < STAGES; i++) CHECK(clReleaseKernel(kernels[i]));
  for (int i = 0; i <= STAGES; i++) CHECK(clReleaseMemObject(buffers[i]));
  CHECK(clReleaseProgram(program));
  CHECK(clReleaseCommandQueue(queue));
  CHECK(clReleaseContext(context));
  free(film);

  // The blur spreads each of the bar's two sides so that four pixels are steep enough.
  long total = 0;
  for (int frame = 0; frame < frames; frame++)
    for (int y = 0; y < HEIGHT; y++) {
      if (counts[frame][y] != 8) {
        fprintf(stderr, "pipeline: row %d of frame %d has %u edge pixels, not 8\n", y, frame, counts[frame][y]);
        return 1;
      }
      total += counts[frame][y];
    }
  printf("%ld edge pixels in %d frames of %dx%d\n", total, frames, WIDTH, HEIGHT);
  return 0;
}
