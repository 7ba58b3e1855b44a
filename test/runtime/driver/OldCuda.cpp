// The libcuda.so.1 of driver 520, without the symbols that it would never be asked for.

extern "C" __attribute__((visibility("default"))) int cuDriverGetVersion(int *version) {
  *version = 11080;
  return 0;
}
