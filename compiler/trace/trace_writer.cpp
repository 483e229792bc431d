#include <bit>
#include <reel/compiler/trace/trace_writer.hpp>
#include <reel/core/arrays/lowered.hpp>

namespace reel::compiler {

constexpr int32_t none = -1;

class TraceWriter::Fields : public Lister<Fields> {
 public:
  explicit Fields(TraceWriter& writer) : writer_(writer), trace_(writer.trace_) {}

  void on_fixed(const void* field, size_t bytes) { trace_.add_form(field, bytes); }
  void on_number(const void* field) { std::memcpy(&trace_.values.emplace_back(), field, 8); }
  void on_array(const Array& x, bool /*reads*/, bool writes) {
    if (!x.defined()) return trace_.add_form(Trace::View{none, 0, 0});
    const int32_t source = writer_.source_of(x);
    trace_.add_form(
        Trace::View{source, static_cast<int16_t>(x.rank()), static_cast<int16_t>(x.dtype())});
    for (int axis = 0; axis < x.rank(); ++axis)
      trace_.add_form(std::array{x.shape()[axis], x.strides()[axis]});
    trace_.values.push_back(x.offset());
    Trace::Source& used = trace_.sources[source];
    used.is_written |= writes;
    if (used.captured && x.buffer().role == Buffer::Role::value) used.bytes_read += x.bytes();
  }
  template <class T>
  Fields& shared(std::shared_ptr<T>& state) {
    trace_.add_form(trace_.shared.size());
    trace_.shared.push_back(state);
    return *this;
  }

 private:
  TraceWriter& writer_;
  Trace& trace_;
};

TraceWriter::TraceWriter(Trace& trace) : trace_(trace) {
  trace.sources.reserve(64);
  slots_.assign(std::bit_ceil(2 * trace.sources.capacity()), none);
  trace.first_serial = Buffer::next_serial();
  watchers.tracer = this;
}

TraceWriter::~TraceWriter() { watchers.tracer = nullptr; }

size_t TraceWriter::slot_of(uint64_t serial) const {
  for (size_t slot = serial * 0x9e3779b97f4a7c15 >> 32;; ++slot) {
    const int32_t source = slots_[slot &= slots_.size() - 1];
    if (source == none || trace_.sources[source].serial == serial) return slot;
  }
}

int32_t TraceWriter::add_source(Trace::Source source) {
  const auto count = static_cast<int32_t>(trace_.sources.size());
  if (2 * trace_.sources.size() == slots_.size()) {
    slots_.assign(2 * slots_.size(), none);
    for (int32_t i = 0; i < count; ++i) slots_[slot_of(trace_.sources[i].serial)] = i;
  }
  trace_.sources.push_back(std::move(source));
  return slots_[slot_of(trace_.sources.back().serial)] = count;
}

std::shared_ptr<Buffer> TraceWriter::new_buffer(Device device, int64_t bytes) {
  auto buffer = std::make_shared<Buffer>(device, bytes, Buffer::Planned());
  add_source({buffer->serial(), device, bytes, buffer});
  return buffer;
}

int32_t TraceWriter::source_of(const Array& x) {
  const Buffer& buffer = x.buffer();
  if (const int32_t known = slots_[slot_of(buffer.serial())]; known != none) return known;
  if (buffer.is_planned()) fail("compile: a tensor of a step is used on another thread");
  return add_source({buffer.serial(), x.device(), buffer.bytes(), {}, x.shared_buffer()});
}

Array TraceWriter::argument(const Array& given) {
  trace_.arguments.push_back({trace_.sources.size(), given});
  Array copy = Array::empty(given.shape(), given.dtype(), given.device());
  Fields(*this).write(copy);
  return copy;
}

template <class Call>
void TraceWriter::add_call(Call& call, const char* who) {
  constexpr auto make = +[](std::string name) { return make_task(Call{}, std::move(name)); };
  trace_.add_form(make);
  trace_.calls.push_back({make, trace_.form().size(), trace_.values.size(), trace_.names.size()});
  append_name(trace_.names, who != nullptr ? who : entry_name<Call>);
  trace_.names += '\0';
  Fields fields(*this);
  call.list(fields);
  trace_.calls.back().value_end = trace_.values.size();
}

#define REEL_TAKE(Name, label) \
  void TraceWriter::take(call::Name& call, const char* who) { add_call(call, who); }
REEL_CALLS(REEL_TAKE)
#undef REEL_TAKE

bool TraceWriter::writes(const Buffer& buffer) const {
  const int32_t source = slots_[slot_of(buffer.serial())];
  return source != none && trace_.sources[source].is_written;
}

// A weight is part of the form, since it is used where it lies for many calls to come.
void TraceWriter::finish() {
  enum Kind : int64_t { temporary, survivor, weight, other };
  for (size_t i = 0; i < trace_.sources.size(); ++i) {
    Trace::Source& source = trace_.sources[i];
    trace_.add_form(source.device.is_cpu() ? -1 : source.device.index());
    if (!source.captured) {
      const bool survives = !source.planned.expired();
      if (survives) trace_.survivors.push_back(i);
      trace_.add_form(std::array<int64_t, 2>{survives ? survivor : temporary, source.bytes});
      continue;
    }
    const auto serial = static_cast<int64_t>(source.serial);
    if (source.captured->role != Buffer::Role::value) {
      trace_.add_form(std::array<int64_t, 2>{weight, serial});
      continue;
    }
    trace_.add_form(std::array<int64_t, 2>{other, 0});
    source.identity = trace_.values.size();
    trace_.values.insert(trace_.values.end(), {serial, source.bytes});
  }
  const auto& [by_timing, unordered_sums, tf32] = tuning();
  trace_.add_form(std::array<int64_t, 6>{std::ssize(trace_.arguments), std::ssize(trace_.sources),
                                         num_threads(), by_timing, unordered_sums, tf32});
}

void abandon(const Trace& trace) {
  for (const Trace::Source& source : trace.sources) {
    if (source.captured && source.captured->lowered) source.captured->lowered->mark_stale();
    if (const std::shared_ptr<Buffer> made = source.planned.lock()) {
      made->set_version(made->version() + 1);
      made->role = Buffer::Role::abandoned;
    }
  }
  // Last, since it may fail. An `Array` checks nothing, so each needs memory to view.
  for (const Trace::Source& source : trace.sources) {
    if (const auto made = source.planned.lock(); made && made->is_planned()) made->allocate();
  }
}

}  // namespace reel::compiler
