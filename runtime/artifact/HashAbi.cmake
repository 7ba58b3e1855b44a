# cmake -DSOURCES=a;b -DOUTPUT=... -P: defines abiHash() of AbiHash.h.
foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest ${digests})
string(SUBSTRING ${digest} 0 8 digest)
file(WRITE ${OUTPUT} "#include \"runtime/artifact/AbiHash.h\"\n"
                     "uint32_t mpk::abiHash() { return kHashedAbi | 0x${digest}U; }\n")
