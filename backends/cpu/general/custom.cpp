#include <bit>
#include <reel/backends/shared/installer.hpp>

namespace reel::cpu {
namespace {

void run(const call::Custom& call) {
  std::vector<Number> numbers;
  for (const uint64_t bits : call.numbers) {
    const bool is_whole = (call.is_whole >> numbers.size() & 1) != 0;
    numbers.push_back(is_whole ? Number(static_cast<int64_t>(bits))
                               : Number(std::bit_cast<double>(bits)));
  }
  call.on_cpu({call.inputs, call.outputs, numbers});
}

}  // namespace

const Installer installer([](Table& table) { table.entry<call::Custom>().run = run; });

}  // namespace reel::cpu
