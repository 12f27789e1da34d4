#include "log.h"

#include <string.h>

#include "os.h"

__attribute__((constructor)) static void init_log(void) {
  os_identify_stderr();
}

void log_warning(const char *message, const char *cause) {
  const char *parts[] = {"cltap: ", message, ": ", cause, "\n"};
  struct os_buffer buffers[ARRAY_LENGTH(parts)];
  for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
    buffers[i] = (struct os_buffer){parts[i], strlen(parts[i])};
  }
  os_write_stderr(buffers, ARRAY_LENGTH(buffers));
}
