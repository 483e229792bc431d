// Whether the suite reaches all of the device's dispatch table.
#pragma once

#include <string>
#include <vector>

namespace test {

/// From now on, notes each entry that runs, and each scalar operation with its type.
void watch_table();
/// The names of those that the device has, but that have not run.
std::vector<std::string> unreached();

}  // namespace test
