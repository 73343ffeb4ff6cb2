// The part of NVRTC's API that is used and that hipRTC shares. A result of zero is success.
#pragma once

#include <cstddef>

namespace gemmtune::rtc {

constexpr int kCompilationError = 6;

struct Api {
  const char* (*GetErrorString)(int result);
  int (*CreateProgram)(void** program, const char* text, const char* name, int header_count,
                       const char** headers, const char** header_names);
  int (*DestroyProgram)(void** program);
  int (*CompileProgram)(void* program, int option_count, const char** options);
  int (*GetProgramLogSize)(void* program, size_t* size);
  int (*GetProgramLog)(void* program, char* log);
  int (*GetCodeSize)(void* program, size_t* size);
  int (*GetCode)(void* program, char* code);
};

}  // namespace gemmtune::rtc
