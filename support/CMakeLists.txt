mpk_library(MpkSupport SOURCES FileLedger.cpp Files.cpp Json.cpp Numbers.cpp Sizes.cpp Spelling.cpp
            LINKS fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

# For what is shipped, so that it starts on systems a little older than the one that built it.
add_library(MpkOlderSystems OBJECT OlderSystems.cpp)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_link_options(MpkOlderSystems INTERFACE LINKER:--wrap=arc4random,--wrap=hypot
                      LINKER:--wrap=_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE)
  # The shared libgcc has conversions of _Float16 only from GCC 12.
  target_link_libraries(MpkOlderSystems INTERFACE gcc)
endif()
