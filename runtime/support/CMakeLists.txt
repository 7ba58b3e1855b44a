mpk_library(MpkSupport SOURCES Files.cpp Json.cpp Sizes.cpp
            LINKS fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
