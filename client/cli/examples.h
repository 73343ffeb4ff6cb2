// What --help shows after the flags.
#pragma once

#include <string>
#include <string_view>

namespace gemmtune {

// Command lines, under a heading. The empty name is that of the program itself.
std::string ExamplesOf(std::string_view command);

}  // namespace gemmtune
