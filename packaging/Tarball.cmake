# The tarball has no package manager to install its libraries, so it carries them.

execute_process(
  COMMAND ${CMAKE_CURRENT_LIST_DIR}/../scripts/carry-libraries ${CPACK_TEMPORARY_DIRECTORY}
  COMMAND_ERROR_IS_FATAL ANY)
