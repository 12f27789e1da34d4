// Scales a vector with CLBlast.
#include "scenario.h"

#include <clblast_c.h>

int main(void) {
  float values[100] = {1, 2, 3};
  cl_context context = create_context();
  cl_command_queue queue = create_queue(context, 0);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
  REQUIRE(CLBlastSscal(100, 2, buffer, 0, 1, &queue, NULL) == CLBlastSuccess);
  return clFinish(queue);
}
