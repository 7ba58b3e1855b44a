# Adds the page of `inspect --html` to MpkcMain.
file(GLOB parts CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*)
set(assembled ${CMAKE_CURRENT_BINARY_DIR}/PageText.cpp)
add_custom_command(OUTPUT ${assembled} DEPENDS ${parts} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${assembled} -P ${CMAKE_CURRENT_LIST_DIR}/Assemble.cmake)
target_sources(MpkcMain PRIVATE InspectLayers.cpp InspectPage.cpp InspectTiming.cpp ${assembled})
