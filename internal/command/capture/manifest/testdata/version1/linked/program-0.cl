#include "scale.h"
kernel void add(global float *values, float x) { values[get_global_id(0)] += scale(x); }
