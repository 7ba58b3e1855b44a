mpk_library(MpkHub SOURCES Hub.cpp HubCache.cpp HubClient.cpp LINKS MpkFormats)
