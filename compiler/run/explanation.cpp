#include <iomanip>
#include <locale>
#include <map>
#include <reel/compiler/passes/views.hpp>
#include <reel/compiler/run/explanation.hpp>
#include <sstream>

namespace reel::compiler {

std::string explanation(const Tasks& tasks, const std::vector<Trace::Declined>& declined) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  const auto line = [&](const auto& kernel, const auto& read, const auto& written,
                        const auto& shape, const std::string& name) {
    text << std::left << std::setw(14) << kernel << std::right << std::setw(13) << read
         << std::setw(15) << written << "  " << std::left << std::setw(24) << shape << "  " << name
         << "\n";
  };
  line("kernel", "bytes read", "bytes written", "shape", "operations");
  int64_t total = 0;
  for (const std::unique_ptr<Task>& task : tasks) {
    int64_t read = 0;
    int64_t written = 0;
    std::string shape;
    for (const auto& [x, reads, writes] : task->uses()) {
      if (x == task->workspace()) continue;
      read += reads ? distinct_bytes(*x) : 0;
      written += writes ? distinct_bytes(*x) : 0;
      if (writes && shape.empty()) shape = message(x->shape());
    }
    if (const auto* fused = task->as<call::Fused>()) shape = message(fused->shape());
    line(task->kind(), read, written, shape,
         task->name + (task->live ? " (varies, so not fused)" : ""));
    total += read + written;
  }
  text << tasks.size() << " kernels move " << total << " bytes\n";
  std::map<std::string, int64_t> counts;
  for (const auto& [who, reason] : declined) ++counts[message(who, ", since ", reason)];
  for (const auto& [what, count] : counts) text << "declined: " << what << " (" << count << ")\n";
  return text.str();
}

}  // namespace reel::compiler
