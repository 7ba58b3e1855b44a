find_path(MPK_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

mpk_library(MpkFormats
  SOURCES Manifest.cpp Npy.cpp Onnx.cpp OnnxDigest.cpp OnnxFields.cpp OnnxTensors.cpp OnnxTypes.cpp
          OtherFormats.cpp Safetensors.cpp Scalar.cpp StoredValues.cpp WeightStore.cpp
  LINKS MpkSupport)
target_include_directories(MpkFormats SYSTEM PRIVATE ${MPK_PROTOZERO_INCLUDE_DIR})
