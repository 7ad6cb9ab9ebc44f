cmake_minimum_required(VERSION 3.18...4.0)
project(softhull LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "softhull needs GCC or Clang, for their vector types")
endif()
if(WIN32 AND NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "On Windows softhull needs Clang, since GCC misaligns AVX vectors there")
endif()

option(SOFTHULL_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_MSVC_RUNTIME_LIBRARY MultiThreaded)  # so that no C++ runtime need be installed

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

if(SOFTHULL_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# Under the stable ABI nanobind 3.1 counts on <cstdio>, which libc++ does not bring in for it.
add_compile_options("$<$<CXX_COMPILER_ID:Clang,AppleClang>:SHELL:-include cstdio>")

nanobind_add_module(_core STABLE_ABI NOMINSIZE native/module.cpp native/batch_bindings.cpp
                    native/explanation_bindings.cpp native/linear_bindings.cpp native/pool.cpp)
target_compile_options(_core PRIVATE -Wall -Wextra -fno-trapping-math)
target_link_libraries(_core PRIVATE Threads::Threads)

# The hot loops are built once for each instruction set, and the module picks one when it loads.
function(add_isa name)
  add_library(isa_${name} OBJECT native/isa.cpp)
  target_compile_definitions(isa_${name} PRIVATE ISA=isa_${name})
  target_compile_options(isa_${name} PRIVATE -Wall -Wextra -ffp-contract=fast ${ARGN})
  target_link_libraries(_core PRIVATE isa_${name})
endfunction()

add_isa(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" SOFTHULL_X86)
if(SOFTHULL_X86)
  add_isa(avx2 -mavx2 -mfma)
  add_isa(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
  target_compile_definitions(_core PRIVATE SOFTHULL_X86)
endif()

install(TARGETS _core LIBRARY DESTINATION softhull)
