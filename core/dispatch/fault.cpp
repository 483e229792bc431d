#include <map>
#include <mutex>
#include <reel/core/algorithms/reduce.hpp>
#include <reel/core/dispatch/fault.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/map.hpp>

namespace reel {

void throw_fault(const Fault& fault) {
  using Kind = Fault::Kind;
  const auto& [kind, value, limit, sample, position, who] = fault;
  const char* loss = who != nullptr ? who : "ctc";
  switch (kind) {
    case Kind::stated:
      fail(who);
    case Kind::label:
      fail(loss, ": targets[", sample, "][", position, "] is ", value, ", but there are ", limit,
           " classes (0 to ", limit - 1, ")");
    case Kind::blank:
      fail(loss, ": targets[", sample, "][", position, "] is ", value, ", which is the blank");
    case Kind::input_length:
      fail(loss, ": input_lengths[", sample, "] is ", value, ", but there are ", limit, " frames");
    case Kind::target_length:
      fail(loss, ": target_lengths[", sample, "] is ", value, ", but there is room for ", limit,
           " labels");
    default:
      fail(who, ": index ", value, " is out of range for an axis of size ", limit);
  }
}

void raise_fault(const char* who, const Array& fields) {
  dispatch(fields.device(), call::RaiseFault{fields.contiguous(), who});
}

void fail_if(const Array& bad, const char* message) {
  const Array fields = Array::empty({5}, DType::int64, bad.device());
  Map map("check");
  const Expr found = map.read(reduce(Scalar::maximum, bad.reshape({bad.numel()}), {0}));
  map.write(fields, found * static_cast<int64_t>(Fault::Kind::stated));
  map.run();
  dispatch(bad.device(), call::RaiseFault{fields, message});
}

void poll_fault(Device device) {
  const Fault fault = table(device).take_fault(device);
  if (fault.kind != Fault::Kind::none) throw_fault(fault);
}

// Always in the same buffer, by which a compiled step orders its tasks.
Array fault_flag(Device device) {
  static std::mutex mutex;
  static auto* const flags = new std::map<int32_t*, Array>;
  int32_t* address = table(device).fault_flag(device);
  const std::lock_guard lock(mutex);
  Array& flag = (*flags)[address];
  if (!flag.defined()) flag = Array::borrow(address, {}, DType::int32, device);
  return flag;
}

}  // namespace reel
