option(MPK_BUILD_PYTHON "Build the Python package for Python_EXECUTABLE, which needs nanobind" OFF)
if(NOT MPK_BUILD_PYTHON)
  return()
endif()

find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "The Python package needs Python 3.11 or later and its headers. "
                      "On Debian they are in python3-dev, which tools/setup installs.")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir COMMAND_ERROR_IS_FATAL ANY
                OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# With links to the sources beside the extension, PYTHONPATH=build/python imports the package.
set(package ${PROJECT_BINARY_DIR}/python/mpkc)
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS mpkc/*.py mpkc/*.pyi mpkc/py.typed)
foreach(source IN LISTS sources)
  get_filename_component(leaf ${source} NAME)
  file(CREATE_LINK ${source} ${package}/${leaf} SYMBOLIC)
endforeach()

nanobind_add_module(MpkPython NB_SUPPRESS_WARNINGS NB_DOMAIN mpkc
                    native/Bindings.cpp native/Dispatcher.cpp native/Tensor.cpp)
target_include_directories(MpkPython PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(MpkPython PRIVATE MPK_VERSION="${PROJECT_VERSION}")
target_link_libraries(MpkPython PRIVATE mpk MpkOlderSystems)
# With a RUNPATH, the loader would pass over the search path of conda's Python, and load the system's
# libstdc++. That may be too old for a PyTorch that is imported later.
target_link_options(MpkPython PRIVATE LINKER:--disable-new-dtags)
set_target_properties(MpkPython PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)

# Hub ids are no part of the C API, so their resolver is a module of its own.
nanobind_add_module(MpkPythonResolver NB_SUPPRESS_WARNINGS NB_DOMAIN mpkc native/Resolver.cpp)
target_link_libraries(MpkPythonResolver PRIVATE MpkHub MpkOlderSystems)
target_link_options(MpkPythonResolver PRIVATE LINKER:--disable-new-dtags,--exclude-libs=ALL)
set_target_properties(MpkPythonResolver PROPERTIES
  OUTPUT_NAME _resolver LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib/mpkc)
add_dependencies(MpkPython MpkPythonResolver)

# A wheel's prefix is the package's folder.
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)
if(SKBUILD)
  install(TARGETS MpkPython MpkPythonResolver LIBRARY DESTINATION . COMPONENT python)
endif()
