mpk_library(MpkSupport SOURCES Files.cpp Json.cpp
            LINKS fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
