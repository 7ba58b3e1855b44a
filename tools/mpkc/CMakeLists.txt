find_package(CLI11 REQUIRED)

mpk_library(MpkSearch SOURCES Search.cpp LINKS MpkProgram)
mpk_library(MpkSelfTest SOURCES SelfTest.cpp LINKS MpkHost)
mpk_library(MpkcMain
  SOURCES Bench.cpp BenchNetwork.cpp Compile.cpp Console.cpp Devices.cpp Doctor.cpp Inspect.cpp
          Loading.cpp Main.cpp Model.cpp ModelFiles.cpp Options.cpp Progress.cpp
          Requests.cpp Run.cpp RunTensors.cpp Score.cpp
          Statistics.cpp TraceFile.cpp Transcript.cpp Tune.cpp Verify.cpp Vocabulary.cpp
  LINKS CLI11::CLI11 MpkCompilerApi MpkHub MpkProbe MpkSearch MpkSelfTest MpkTokenizer)
include(page/Page.cmake)
target_compile_definitions(MpkcMain PRIVATE MPK_VERSION="${PROJECT_VERSION}")
mpk_program(mpkc MpkcMain)

foreach(case default/llama default/llama-deep-f16 default/qwen3-long
             precise/llama-linear-f32 precise/qwen3-odd)
  get_filename_component(name ${case} NAME)
  file(GLOB files ${PROJECT_SOURCE_DIR}/test/data/checkpoints/${name}/*)
  foreach(file IN LISTS files)
    get_filename_component(leaf ${file} NAME)
    configure_file(${file} ${PROJECT_BINARY_DIR}/share/mpkc/selftest/${case}/${leaf} COPYONLY)
  endforeach()
endforeach()

file(GLOB shapes CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/models/shapes/*.json)
foreach(file IN LISTS shapes)
  get_filename_component(leaf ${file} NAME)
  configure_file(${file} ${PROJECT_BINARY_DIR}/share/mpkc/shapes/${leaf} COPYONLY)
endforeach()
