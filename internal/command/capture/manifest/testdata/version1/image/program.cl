kernel void shift(read_only image2d_t input, write_only image2d_t output, sampler_t s) {
  int2 p = (int2)(get_global_id(0), get_global_id(1));
  write_imagef(output, p, read_imagef(input, s, p + (int2)(1, 0)));
}
