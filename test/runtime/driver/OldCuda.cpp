// A libcuda.so.1 that has only the first of the symbols that the runtime needs.

extern "C" __attribute__((visibility("default"))) int cuInit(unsigned) { return 0; }
