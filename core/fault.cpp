#include <reel/core/compiled/recorder.hpp>
#include <reel/core/fault.hpp>
#include <reel/core/map.hpp>
#include <reel/core/reduce.hpp>
#include <reel/core/table.hpp>

namespace reel {

void throw_fault(const Fault& fault) {
  using Kind = Fault::Kind;
  const auto& [kind, value, limit, sample, position, who] = fault;
  switch (kind) {
    case Kind::stated:
      fail(who);
    case Kind::ctc_label:
      fail("ctc: targets[", sample, "][", position, "] is ", value, ", but there are ", limit,
           " classes (0 to ", limit - 1, ")");
    case Kind::ctc_blank:
      fail("ctc: targets[", sample, "][", position, "] is ", value, ", which is the blank");
    case Kind::ctc_input_length:
      fail("ctc: input_lengths[", sample, "] is ", value, ", but there are ", limit, " frames");
    case Kind::ctc_target_length:
      fail("ctc: target_lengths[", sample, "] is ", value, ", but there is room for ", limit,
           " labels");
    default:
      fail(who, ": index ", value, " is out of range for an axis of size ", limit);
  }
}

void raise_fault(const Array& fields) {
  dispatch(fields.device(), call::RaiseFault{fields.contiguous(), ""});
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

Array fault_flag(Device device) {
  if (watchers.recorder != nullptr) return watchers.recorder->fault_flag(device);
  return Array::borrow(table(device).fault_flag(device), {}, DType::int32, device);
}

}  // namespace reel
