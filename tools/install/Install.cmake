# What `cmake --install` lays out. Nothing in it names the prefix, so it can be moved.
#
#   Component         Has
#   program           mpkc and its self-test
#   mpk, mpk_runtime  each shared library
#   private           what those load
#   development       headers, CMake and pkg-config files, and mpk-opt
#   manual            the docs and the licences
#   nvrtc             NVIDIA's compiler; left out by default if it is a toolkit's

include(CMakePackageConfigHelpers)

set(private ${CMAKE_INSTALL_LIBDIR}/mpkc)
set(libraries mpk_runtime)
if(MPK_BUILD_COMPILER)
  list(APPEND libraries mpk)
endif()

# In a wheel, NVIDIA's package is beside ours.
set(beside $<$<BOOL:${SKBUILD}>:$ORIGIN/../../nvidia/cu13/lib>)
set_target_properties(${libraries} PROPERTIES INSTALL_RPATH "$ORIGIN/mpkc;${beside}")
foreach(library IN LISTS libraries)
  install(TARGETS ${library} EXPORT mpkc LIBRARY COMPONENT ${library} NAMELINK_COMPONENT development
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()

# Each distribution has another version of fmt.
get_target_property(kind fmt::fmt TYPE)
if(kind STREQUAL SHARED_LIBRARY)
  get_target_property(file fmt::fmt LOCATION)
  file(REAL_PATH ${file} real)
  install(FILES ${real} RENAME $<TARGET_SONAME_FILE_NAME:fmt::fmt> DESTINATION ${private}
          COMPONENT private)
endif()

install(DIRECTORY runtime/api/include/ compiler/api/include/ TYPE INCLUDE COMPONENT development)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/mpkc)
install(EXPORT mpkc NAMESPACE mpkc:: FILE mpkcConfig.cmake DESTINATION ${package}
        COMPONENT development)
write_basic_package_version_file(mpkcConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/mpkcConfigVersion.cmake DESTINATION ${package}
        COMPONENT development)
file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(library IN LISTS libraries)
  string(REGEX REPLACE ^mpk mpkc name ${library})
  string(REPLACE _ - name ${name})
  configure_file(tools/install/mpkc.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT development)
endforeach()

# With what the pages link to, where they expect it.
file(GLOB manual RELATIVE ${PROJECT_SOURCE_DIR} LICENSE *.md docs/*.md docs/*.svg docs/reference/*.md
     */api/include/mpk/* models/*.json models/custom/* test/data/stored/symbols.txt
     tools/examples/*.[ch] tools/examples/*.py)
foreach(file IN LISTS manual)
  get_filename_component(folder ${file} DIRECTORY)
  install(FILES ${file} DESTINATION ${CMAKE_INSTALL_DOCDIR}/${folder} COMPONENT manual)
endforeach()
# The terms of what is linked in or copied, as the system's packages give them.
foreach(package libcli11-dev libfmt-dev libmlir-22-dev libonig-dev libprotozero-dev
                libutf8proc-dev libxxhash-dev libzstd-dev nlohmann-json3-dev)
  if(EXISTS /usr/share/doc/${package}/copyright)
    install(FILES /usr/share/doc/${package}/copyright RENAME ${package}.txt
            DESTINATION ${CMAKE_INSTALL_DOCDIR}/third-party COMPONENT manual)
  endif()
endforeach()

if(NOT MPK_BUILD_COMPILER)
  return()
endif()

# Debian has no archive of Oniguruma to link in, and a plain system lacks the library.
file(REAL_PATH ${MPK_ONIGURUMA_LIBRARY} real)
if(real MATCHES "libonig\\.so\\.[0-9]+")
  install(FILES ${real} RENAME ${CMAKE_MATCH_0} DESTINATION ${private} COMPONENT private)
endif()

file(RELATIVE_PATH from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(mpkc mpk-opt PROPERTIES INSTALL_RPATH "$ORIGIN/${from_programs}/mpkc;${beside}")
install(TARGETS mpkc COMPONENT program)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ DESTINATION share COMPONENT program)
install(TARGETS mpk-opt COMPONENT development)

find_program(MPK_CUDA_NVCC nvcc PATHS ${MPK_CUDA_INCLUDE_DIR}/../bin NO_DEFAULT_PATH)
if(MPK_CUDA_NVCC)
  set(unless_asked EXCLUDE_FROM_ALL)
endif()
file(GLOB builtins ${MPK_CUDA_LIBRARY_DIR}/libnvrtc-builtins.so.13.*)
foreach(file IN ITEMS ${MPK_CUDA_LIBRARY_DIR}/libnvrtc.so.13 LISTS builtins)
  get_filename_component(name ${file} NAME)
  file(REAL_PATH ${file} real)
  if(name MATCHES "^libnvrtc(.so.13|-builtins.so.13.[0-9]+)$")
    install(FILES ${real} RENAME ${name} DESTINATION ${private} COMPONENT nvrtc ${unless_asked})
  endif()
endforeach()
# Its terms, as a toolkit has them, and as NVIDIA's Python package does.
set(root ${MPK_CUDA_INCLUDE_DIR}/..)
file(GLOB terms ${root}/EULA.txt ${root}/*/nvidia_cuda_nvrtc-*/licenses/License.txt
     ${root}/../../nvidia_cuda_nvrtc-*/licenses/License.txt)
if(terms)
  list(GET terms 0 terms)
  install(FILES ${terms} RENAME nvrtc.txt DESTINATION ${CMAKE_INSTALL_DOCDIR}/third-party
          COMPONENT nvrtc ${unless_asked})
endif()
