# The C library, static and shared. docs/c.md says how to use it.
cmake_minimum_required(VERSION 3.21)
project(textblend LANGUAGES C)
include(GNUInstallDirs)

get_property(has_many_configurations GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT has_many_configurations)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Only the file with the public calls differs between the two libraries. The rest is compiled once.
set(public_calls "${PROJECT_SOURCE_DIR}/src/model.c")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/*.c")
list(REMOVE_ITEM sources "${public_calls}")
add_library(textblend_objects OBJECT ${sources})

foreach(kind static shared)
  string(TOUPPER ${kind} keyword)
  add_library(textblend_${kind} ${keyword} "${public_calls}" $<TARGET_OBJECTS:textblend_objects>)
  add_library(textblend::${kind} ALIAS textblend_${kind})
  set_target_properties(textblend_${kind} PROPERTIES OUTPUT_NAME textblend EXPORT_NAME ${kind})
  target_include_directories(textblend_${kind} PUBLIC
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
    "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
  if(NOT WIN32)
    target_link_libraries(textblend_${kind} PRIVATE m)
  endif()
endforeach()

target_compile_definitions(textblend_shared PRIVATE TB_EXPORT)
if(MSVC) # the shared library's import library is textblend.lib
  set_target_properties(textblend_static PROPERTIES OUTPUT_NAME textblend_static)
endif()
if(ANDROID) # newer devices have pages of 16 kB
  target_link_options(textblend_shared PRIVATE "LINKER:-z,max-page-size=16384")
elseif(NOT IOS) # an app holds a library as one file, with no version in its name
  set_target_properties(textblend_shared PROPERTIES SOVERSION 1)
endif()

install(TARGETS textblend_static textblend_shared EXPORT textblend)
install(FILES include/textblend.h TYPE INCLUDE)
install(EXPORT textblend NAMESPACE textblend:: FILE textblendConfig.cmake
  DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/textblend")
