// The libcuda.so.1 of driver 550, without the symbols that it would never be asked for.

extern "C" __attribute__((visibility("default"))) int cuDriverGetVersion(int *version) {
  *version = 12040;
  return 0;
}
