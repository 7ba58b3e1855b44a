find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
set(MPK_LLVM_TOOLS_DIR ${LLVM_TOOLS_BINARY_DIR} CACHE INTERNAL "")
set(MPK_MLIR_INCLUDE_DIRS ${MLIR_INCLUDE_DIRS} CACHE INTERNAL "")

# MLIR's archives name the shared LLVM. With the part that they need in its place, programs run on
# machines without LLVM.
get_directory_property(imported IMPORTED_TARGETS)
list(FILTER imported INCLUDE REGEX "^MLIR.")
foreach(library IN LISTS imported)
  get_target_property(links ${library} INTERFACE_LINK_LIBRARIES)
  if(links)
    list(TRANSFORM links REPLACE "^(\\$<LINK_ONLY:)?LLVM>?$" LLVMSupport)
    set_target_properties(${library} PROPERTIES INTERFACE_LINK_LIBRARIES "${links}")
  endif()
endforeach()

get_target_property(links LLVMSupport INTERFACE_LINK_LIBRARIES)
list(TRANSFORM links REPLACE "^zstd::.*" ${MPK_ZSTD_LIBRARY})
set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${links}")

add_library(MpkMlir INTERFACE)
target_include_directories(MpkMlir SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS}
                           ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(MpkMlir INTERFACE MLIRArithDialect MLIRIR MLIRLinalgDialect MLIRMathDialect
                      MLIRParser MLIRPass MLIRTensorDialect MLIRTransforms)
target_link_options(MpkMlir INTERFACE -Wl,--as-needed)
add_library(MpkMlirOpt INTERFACE)
target_link_libraries(MpkMlirOpt INTERFACE MLIROptLib LLVMRemarks)

set(MPK_MLIR_HEADERS
  <mlir/Dialect/Arith/IR/Arith.h> <mlir/IR/Builders.h> <mlir/IR/BuiltinOps.h>
  <mlir/IR/DialectImplementation.h> <mlir/IR/OpImplementation.h> <mlir/IR/PatternMatch.h>
  <mlir/Pass/Pass.h> <mlir/Pass/PassManager.h> <llvm/ADT/TypeSwitch.h> CACHE INTERNAL "")
mpk_precompiled_header(MpkMlirHeaders HEADERS ${MPK_MLIR_HEADERS} LINKS MpkMlir)

# mpk_mlir_library(name SOURCES ... LINKS ...): an mpk_library whose sources include MLIR.
function(mpk_mlir_library name)
  mpk_library(${name} ${ARGN})
  target_link_libraries(${name} PUBLIC MpkMlir)
  mpk_use_precompiled_header(${name} MpkMlirHeaders)
endfunction()

# mpk_tablegen(target X.td [part generator]...): makes X<part>.inc, included by its source path.
function(mpk_tablegen target definition)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  get_filename_component(stem ${definition} NAME_WE)
  list(TRANSFORM MPK_MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated/${folder})
  while(ARGN)
    list(POP_FRONT ARGN part generator)
    set(output ${PROJECT_BINARY_DIR}/generated/${folder}/${stem}${part}.inc)
    add_custom_command(OUTPUT ${output} DEPENDS ${definition} DEPFILE ${output}.d
      COMMAND ${MPK_LLVM_TOOLS_DIR}/mlir-tblgen ${generator} ${includes} -I${PROJECT_SOURCE_DIR}
              ${CMAKE_CURRENT_SOURCE_DIR}/${definition} -o ${output} -d ${output}.d)
    target_sources(${target} PRIVATE ${output})
  endwhile()
endfunction()

set(dialect_parts
  Dialect.h -gen-dialect-decls Dialect.cpp -gen-dialect-defs
  Enums.h -gen-enum-decls Enums.cpp -gen-enum-defs
  Ops.h -gen-op-decls Ops.cpp -gen-op-defs)
add_subdirectory(graph)
add_subdirectory(task)
