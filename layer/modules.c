#include "modules.h"

#include <stdlib.h>

#include "format_gen.h"
#include "metadata.h"
#include "settings.h"
#include "varint.h"

// Without a build id, only the file's size and time tell a reader that it has not changed. They may be another
// file's if it has changed since the process began.
static uint32_t add_module_record(const struct os_image *image) {
  struct os_image_file file = os_get_image_file(image);
  if (!file.path) {
    return 0;
  }
  if (image->build_id_size == 0 && file.change_time > settings.process_start_time) {
    file.size = 0;
    file.modification_time = 0;
  }
  size_t path_size = strlen(file.path);
  uint8_t *payload = malloc((size_t)4 * MAX_VARINT_SIZE + image->build_id_size + path_size);
  uint32_t number = 0;
  if (payload) {
    uint8_t *cursor = write_varint(payload, EXTENSION_MODULE);
    cursor = write_varint(cursor, file.size);
    cursor = write_varint(cursor, file.modification_time);
    cursor = write_varint(cursor, image->build_id_size);
    memcpy(cursor, image->build_id, image->build_id_size);
    cursor += image->build_id_size;
    memcpy(cursor, file.path, path_size);
    number = intern_module(payload, (size_t)(cursor - payload) + path_size);
  }
  free(payload);
  free(file.path);
  return number;
}

const struct module *find_module(struct module_list *list, uintptr_t address) {
  for (const struct module *module = list->first; module; module = module->next) {
    const struct os_image *image = &module->image;
    if (address - image->range.start < image->range.size && (image->is_permanent || os_is_image_loaded(image))) {
      return module;
    }
  }
  struct os_image image;
  struct module *module = os_find_image(address, &image) ? malloc(sizeof *module) : NULL;
  if (module) {
    *module = (struct module){.next = list->first, .image = image, .number = add_module_record(&image)};
    list->first = module;
    list->count++;
  }
  return module;
}

void clear_modules(struct module_list *list) {
  while (list->first) {
    struct module *next = list->first->next;
    free(list->first);
    list->first = next;
  }
  list->count = 0;
}
