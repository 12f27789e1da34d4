#if PRECISION == 64
typedef double real;
#else
typedef float real;
#endif
kernel void add(global real *values, real addend) { values[get_global_id(0)] += addend; }
kernel void copy(global const float *input, global float *output) {
  output[get_global_id(0)] = input[get_global_id(0)];
}
kernel void reverse(global float *values, local float *tile, global float *optional, int2 terms) {
  size_t i = get_global_id(0), j = get_local_id(0);
  tile[j] = values[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  values[i] = tile[get_local_size(0) - 1 - j] + terms.x * terms.y + (optional ? 1 : 0);
}
kernel void store(global float *values, long index) { values[index] = 1; }
