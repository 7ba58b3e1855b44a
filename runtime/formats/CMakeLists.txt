mpk_library(MpkFormats SOURCES Npy.cpp Safetensors.cpp WeightStore.cpp LINKS MpkSupport)
