gemmtune_library(cli
  SOURCES commands.cc completion.cc examples.cc job_commands.cc job_text.cc json.cc options.cc
          progress_bar.cc report_command.cc requests.cc shape_file.cc shapes_command.cc tables.cc
          usage.cc workload_file.cc
  DEPS gemmtune_manifest_reader gemmtune_ops gemmtune_report gemmtune_rpc gemmtune_runtime
       gemmtune_snapshot gemmtune_workloads CLI11::CLI11)
set_source_files_properties(options.cc PROPERTIES
  COMPILE_DEFINITIONS GEMMTUNE_VERSION="${PROJECT_VERSION}"
  COMPILE_OPTIONS -O1)  # CLI11 is slow to optimize, and runs once.

add_executable(gemmtune main.cc)
target_link_libraries(gemmtune PRIVATE gemmtune_cli)
install(TARGETS gemmtune RUNTIME DESTINATION bin)
