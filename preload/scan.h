// Finds the vendor libraries among the loaded images.
#ifndef CLTAP_PRELOAD_SCAN_H
#define CLTAP_PRELOAD_SCAN_H

// Examines the images that were loaded since the last scan. They have been relocated.
void scan_new_images(void);

#endif
