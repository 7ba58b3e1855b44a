mpk_library(MpkHost
  SOURCES BoundBuffers.cpp Constants.cpp Derivation.cpp Device.cpp Engine.cpp Faults.cpp
          Footprint.cpp Generate.cpp Group.cpp Instance.cpp InstanceOptions.cpp LoadedKernel.cpp
          Mailroom.cpp Memory.cpp OpenRequests.cpp PackedWeights.cpp Placement.cpp Queues.cpp
          RegionMonitor.cpp Request.cpp TensorMaps.cpp Turn.cpp
  LINKS MpkArtifact MpkDriver MpkFormats MpkServing MpkTasks MpkVirtualGpu)
