// Calls OpenCL before main and after it, as a program or as a plug-in.
#include "host.h"

static pthread_key_t key;

static void at_exit(void) { calls(20); }
static void at_thread_exit(void *unused) { (void)unused, calls(300); }

__attribute__((constructor)) static void before(void) {
  atexit(at_exit); // registered before the library loads, so run after any handler of its own
  calls(1);
}

__attribute__((destructor)) static void after(void) { calls(4000); }

static void *thread_main(void *value) {
  calls(50000);
  pthread_setspecific(key, value);
  return NULL;
}

int main(void) {
  pthread_t thread;
  NEED(!pthread_key_create(&key, at_thread_exit));
  NEED(!pthread_create(&thread, NULL, thread_main, &key) && !pthread_join(thread, NULL));
  return 0;
}
