#include <reel/compiler/trace/trace.hpp>

namespace reel::compiler {

void Trace::clear() {
  [](auto&... lists) { (lists.clear(), ...); }(calls, values, sources, arguments, survivors, shared,
                                               names, declined);
  has_refreshed = false;
  form_size_ = 0;
}

TraceReader::TraceReader(const Trace& trace, size_t call,
                         std::span<const std::shared_ptr<Buffer>> stand_ins)
    : trace_(trace),
      stand_ins_(stand_ins),
      form_(trace.form().data() + trace.calls[call].form),
      value_(trace.values.data() + trace.calls[call].value) {}

void TraceReader::on_array(Array& x, bool /*reads*/, bool /*writes*/) {
  Trace::View view{};
  on_fixed(&view, sizeof(view));
  if (view.source < 0) return;
  Dims shape = Dims::filled(view.rank, 0);
  Dims strides = shape;
  for (int axis = 0; axis < view.rank; ++axis) fixed(shape[axis], strides[axis]);
  std::shared_ptr<Buffer> buffer = stand_ins_.empty() ? nullptr : stand_ins_[view.source];
  if (x.defined() && (x.buffer().is_planned() || !trace_.sources[view.source].captured))
    buffer = x.shared_buffer();
  x = Array::view(buffer ? buffer : trace_.sources[view.source].captured, *value_++, shape, strides,
                  static_cast<DType>(view.type));
}

void TraceReader::on_fixed(void* field, size_t bytes) {
  std::memcpy(field, std::exchange(form_, form_ + bytes), bytes);
}

void TraceReader::on_number(void* field) { std::memcpy(field, value_++, sizeof(*value_)); }

std::shared_ptr<void> TraceReader::next_shared() {
  size_t place = 0;
  fixed(place);
  return trace_.shared[place];
}

}  // namespace reel::compiler
