# The messages and the gRPC stubs are separate targets, as most of the project needs no gRPC.

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# Compiles <PACKAGE>/<name>.proto for each name, and makes gemmtune_<target> of the results.
function(gemmtune_proto_library target)
  cmake_parse_arguments(ARG "GRPC" "PACKAGE" "NAMES;DEPS" ${ARGN})
  if(NOT ARG_PACKAGE)
    set(ARG_PACKAGE gemmtune/v1)
  endif()
  set(suffix pb)
  set(options --cpp_out=${generated})
  if(ARG_GRPC)
    set(suffix grpc.pb)
    set(options --grpc_out=${generated} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN})
  endif()
  foreach(name ${ARG_NAMES})
    set(input ${CMAKE_CURRENT_SOURCE_DIR}/${ARG_PACKAGE}/${name}.proto)
    set(output ${generated}/${ARG_PACKAGE}/${name}.${suffix})
    add_custom_command(OUTPUT ${output}.cc ${output}.h DEPENDS ${input}
      COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} ${options} ${input})
    list(APPEND sources ${output}.cc)
  endforeach()
  gemmtune_library(${target} SOURCES ${sources} DEPS ${ARG_DEPS})
  target_include_directories(gemmtune_${target} SYSTEM PUBLIC ${generated})
  target_compile_options(gemmtune_${target} PRIVATE -w)
  set_target_properties(gemmtune_${target} PROPERTIES UNITY_BUILD OFF)
endfunction()

gemmtune_proto_library(proto NAMES problem device plan winner snapshot kernel triton
                       DEPS protobuf::libprotobuf)
gemmtune_proto_library(api NAMES job tuner DEPS gemmtune_proto)
gemmtune_proto_library(grpc GRPC NAMES tuner DEPS gemmtune_api PkgConfig::grpcpp)
gemmtune_proto_library(health PACKAGE grpc/health/v1 NAMES health DEPS protobuf::libprotobuf)
if(GEMMTUNE_TESTS)
  gemmtune_proto_library(health_grpc GRPC PACKAGE grpc/health/v1 NAMES health
                         DEPS gemmtune_health PkgConfig::grpcpp)
endif()
