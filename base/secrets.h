// Keeping a database's password out of what others can read.
#pragma once

#include <string>
#include <string_view>

namespace gemmtune {

// `text` with "***" for the password of a URL, and for the value of any "password=".
std::string WithoutPasswords(std::string_view text);

// Overwrites the passwords among main's arguments, and so in the list of processes.
void HidePasswords(int argc, char** argv);

}  // namespace gemmtune
