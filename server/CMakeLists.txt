add_subdirectory(compile)
add_subdirectory(measure)
add_subdirectory(tuning)
add_subdirectory(service)
