// `Job`, and what stands in for the parts of Reel's runtime that the wheel leaves out.
#include <reel/core/log.hpp>
#include <reel/python/native/job.hpp>

namespace reel {

thread_local constinit Watchers watchers;

// The kernels log only to help debugging, which is not worth a logging library.
bool logging::enabled(Level /*level*/) { return false; }
void logging::write(Level /*level*/, const std::string& /*line*/) {}
void refuse_host_read() {}
bool is_exporting() { return false; }

namespace python {
namespace {

thread_local std::string last_error;

// The address of every array while a job measures. Kernels take null for one that is not wanted.
alignas(256) std::byte nowhere{};

}  // namespace

Array Job::next() {
  constexpr std::array types{DType::int32,    DType::int64,   DType::float16,
                             DType::bfloat16, DType::float32, DType::float64};
  const ReelArray& given = *arrays_++;
  if (given.type == REEL_ABSENT) return {};
  if (given.type < 0 || given.type > std::ssize(types) || given.rank < 0 || given.rank > 4)
    fail(who, ": an array has the type ", given.type, " and the rank ", given.rank);
  Shape shape;
  Dims strides;
  for (int i = 0; i < given.rank; ++i) {
    shape.push_back(given.shape[i]);
    strides.push_back(given.strides[i]);
  }
  checked_count(who, shape);
  return Array::view(std::make_shared<Buffer>(device, is_measuring() ? &nowhere : given.data), 0,
                     shape, strides, types[given.type - 1]);
}

Array Job::scores(const char* name, int rank) {
  Array x = next();
  if (x.rank() != rank || !is_floating(x.dtype()))
    fail(who, ": ", name, " is ", x.dtype(), " ", x.shape(), ", but must be floating, with ", rank,
         " axes");
  return x;
}

Array Job::indices(const char* name, const Shape& shape) {
  Array x = next();
  if (!is_integer(x.dtype())) fail(who, ": ", name, " must hold integers, not ", x.dtype());
  if (x.rank() != shape.size())
    fail(who, ": ", name, " is ", x.shape(), ", but must have a rank of ", shape.size());
  Shape wanted = shape;
  for (int i = 0; i < x.rank(); ++i) wanted[i] = shape[i] < 0 ? x.size(i) : shape[i];
  if (x.shape() != wanted) fail(who, ": ", name, " is ", x.shape(), ", but must be ", wanted);
  return x;
}

Array Job::strided(const char* name, const Shape& shape, DType type) {
  Array x = next();
  if (!x.defined() || x.shape() != shape || x.dtype() != type)
    fail(who, ": ", name, " is ", x.dtype(), " ", x.shape(), ", but must be ", type, " ", shape);
  return x;
}

Array Job::dense(const char* name, const Shape& shape, DType type, bool is_optional) {
  if (is_optional && arrays_->type == REEL_ABSENT) return next();
  const Array x = strided(name, shape, type);
  if (!x.is_contiguous()) fail(who, ": ", name, " must be contiguous");
  return Array::borrow(x.data(), shape, type, device);  // with the usual strides on axes of 1 too
}

Array Job::take(const Shape& shape, DType type) {
  const int64_t bytes = round_up(checked_count(who, shape) * size_of(type), 256);
  const int64_t offset = std::exchange(used_, used_ + bytes);
  most_ = std::max(most_, used_);
  if (is_measuring()) return Array::borrow(&nowhere, shape, type, device);
  if (used_ > place_.workspace_bytes)
    fail(who, ": a workspace of ", place_.workspace_bytes, " bytes is too small");
  return Array::borrow(static_cast<std::byte*>(place_.workspace) + offset, shape, type, device);
}

int64_t serve(const char* who, Work work, const ReelPlace* place, const ReelOptions* options,
              const ReelArray* arrays) noexcept {
  try {
    int64_t result = 0;
    enter(*place, [&](Device device) {
      Job job(who, device, *place, *options, arrays);
      work(job);
      if (job.is_measuring()) result = job.bytes_needed();
    });
    return result;
  } catch (const std::exception& error) {
    last_error = error.what();
    return -1;
  }
}

}  // namespace python
}  // namespace reel

int64_t reel_losses_check(const ReelPlace* place, const ReelOptions* options,
                          const ReelArray* arrays) {
  return reel::python::serve("check", [](reel::python::Job&) {}, place, options, arrays);
}

const char* reel_losses_error() { return reel::python::last_error.c_str(); }
