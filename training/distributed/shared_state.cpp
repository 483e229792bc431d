// Checking that every rank has the same module, and giving them all the first one's values.
#include <algorithm>
#include <reel/autograd/creation.hpp>
#include <reel/core/arrays/shards.hpp>
#include <reel/state/visiting/inventory.hpp>
#include <reel/training/process_group.hpp>
#include <sstream>

namespace reel::training {
namespace {

// A line for each thing that must agree.
std::string outline_of(const nn::Inventory& inventory) {
  std::string text;
  for (const auto& [name, value] : inventory.settings) text += message(name, " = ", value, "\n");
  for (const auto& [names, parameter] : inventory.items) {
    for (const std::string& name : names)
      text += name + (&name != &names.back() ? " tied to " : "");
    text += message(": ", parameter.dtype(), " ", parameter.shape(),
                    parameter.device().is_cuda() ? " on a GPU" : " on the CPU",
                    parameter.is_frozen() ? ", not trained\n" : "\n");
  }
  for (const nn::Inventory::Scalar& scalar : inventory.scalars)
    text += scalar.name + ": a number\n";
  return text;
}

std::string first_difference(const std::string& first, const std::string& own, int rank) {
  std::istringstream first_lines(first);
  std::istringstream own_lines(own);
  const auto next = [](std::istream& lines) {
    std::string line;
    return std::getline(lines, line) ? "'" + line + "'" : "nothing more";
  };
  while (first != own) {
    const std::string expected = next(first_lines);
    const std::string found = next(own_lines);
    if (expected != found)
      return message("rank 0 has ", expected, ", but rank ", rank, " has ", found);
  }
  return "";
}

}  // namespace

void ProcessGroup::broadcast_state(nn::ModuleRef module) const {
  if (transport_ == nullptr) return;
  nn::Inventory inventory(module);
  const std::string outline = outline_of(inventory);
  for (const std::string& difference :
       all_gather(first_difference(broadcast(outline), outline, rank()))) {
    if (!difference.empty()) fail("the ranks' models or settings differ: ", difference);
  }
  for (nn::Inventory::Item& item : inventory.items) {
    if (is_sharded(item.parameter.array())) continue;
    const Tensor value = broadcast(item.parameter);
    if (!is_first()) item.parameter.assign(value);
  }
  for (const nn::Inventory::Scalar& scalar : inventory.scalars) {
    std::visit([&]<class T>(T* place) { *place = broadcast(tensor(*place)).template item<T>(); },
               scalar.place);
  }
  if (is_first()) return;
  for (const auto& action : inventory.after_load) action();
}

}  // namespace reel::training
