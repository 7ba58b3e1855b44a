find_path(MPK_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

mpk_library(MpkFormats
  SOURCES Npy.cpp Onnx.cpp OnnxFields.cpp OnnxTensors.cpp OnnxTypes.cpp OtherFormats.cpp
          Safetensors.cpp Scalar.cpp WeightStore.cpp
  LINKS MpkSupport)
target_include_directories(MpkFormats SYSTEM PRIVATE ${MPK_PROTOZERO_INCLUDE_DIR})
