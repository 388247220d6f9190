cmake_minimum_required(VERSION 3.21)
project(classify LANGUAGES C)

find_package(textblend REQUIRED)
add_executable(classify classify.c)
target_link_libraries(classify PRIVATE textblend::static)
