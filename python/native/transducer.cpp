// The transducers' part of the C interface. For given logits, the cross-entropy's kernels do all
// that touches every class, and what is left is a few numbers for each cell.
#include <cmath>
#include <reel/backends/shared/ctc_problem.hpp>
#include <reel/python/native/each.hpp>

namespace reel::python {
namespace {

Dims checked_durations(const Job& job) {
  const ReelOptions& options = job.options;
  if (options.duration_count < 0 || options.duration_count > max_rank)
    fail(job.who, ": there are ", options.duration_count, " durations, but at most ", max_rank,
         " are allowed");
  Dims all;
  for (int k = 0; k < options.duration_count; ++k) all.push_back(options.durations[k]);
  const bool ascends =
      std::adjacent_find(all.begin(), all.end(), std::greater_equal()) == all.end();
  if (!all.empty() && (!ascends || all[0] < 0 || all.back() < 1 || all.back() > INT32_MAX))
    fail(job.who, ": the durations are ", all,
         ", but must ascend from 0 or more, and reach 1 or more");
  return all;
}

// The arrays with which each function's list begins.
struct Lattice {
  explicit Lattice(Job& job)
      : targets(job.indices("targets", {-1, -1})),
        samples(targets.size(0)),
        input_lengths(job.indices("input_lengths", {samples})),
        target_lengths(job.indices("target_lengths", {samples})),
        norms(job.scores("norms", 4)),
        time(norms.size(1)),
        positions(targets.size(1) + 1),
        batch{job.take({samples, positions}, DType::int64),
              job.take({samples}, DType::int64),
              job.take({samples}, DType::int64),
              job.options.blank,
              checked_durations(job),
              job.options.sigma} {
    if (norms.shape() != cells(2) || norms.dtype() != DType::float32 || !norms.is_contiguous())
      fail(job.who, ": targets is ", targets.shape(), ", but must be [N, S] for cells of ",
           norms.shape().part(0, 3), " ([N, T, S + 1])");
    if (norms.numel() == 0) fail(job.who, ": there are ", samples, " samples of ", time, " frames");
    shares = job.dense("shares", cells(batch.arc_count()), DType::float32, true);
    const double sigma = job.options.sigma, fast_emit = job.options.fast_emit;
    if (!(sigma >= 0 && fast_emit >= 0 && std::isfinite(sigma + fast_emit)))
      fail(job.who, ": sigma is ", sigma, " and fast_emit ", fast_emit,
           ", but each must be 0 or more");
  }

  Shape cells(int64_t each) const { return {samples, time, positions, each}; }
  int64_t cell_count() const { return samples * time * positions; }

  Array targets;
  int64_t samples;
  Array input_lengths, target_lengths, norms, shares;
  int64_t time, positions;
  call::TransducerBatch batch;
};

// Fills the lattice's `batch`, in which a bad length is 0 and a bad label is the blank. The
// gradient does not report them again.
void check_batch(const Job& job, const Lattice& lattice, int64_t outputs, bool is_gradient) {
  const int64_t classes = outputs - lattice.batch.durations.size(), blank = job.options.blank;
  if (blank < 0 || blank >= classes)
    fail(job.who, ": blank is ", blank, ", but there are ", classes, " classes");
  if (is_gradient && !lattice.shares.defined())
    fail(job.who, ": nothing was kept for the gradient");
  const Array shape_alone =
      Array::borrow(nullptr, {lattice.time, lattice.samples, classes}, DType::float32, job.device);
  const ctc::Problem given(
      {shape_alone, lattice.targets, lattice.input_lengths, lattice.target_lengths, blank, true});
  auto* labels = lattice.batch.labels.data<int64_t>();
  auto* input_lengths = lattice.batch.input_lengths.data<int64_t>();
  auto* target_lengths = lattice.batch.target_lengths.data<int64_t>();
  const int64_t positions = lattice.positions, first_sample = job.options.first_sample;
  const char* who = job.who;
  const Faults faults(job);
  each(job, lattice.batch.labels.numel(), [=] REEL_BODY(int64_t i) {
    const auto n = static_cast<int>(i / positions), u = static_cast<int>(i % positions);
    const ctc::Extent extent = given.extent(n);
    labels[i] = u < extent.labels ? given.label(n, u) : blank;
    if (u == 0) {
      input_lengths[n] = extent.frames;
      target_lengths[n] = extent.labels;
    }
    Fault fault = u < extent.labels ? given.label_fault(n, u) : given.length_fault(n);
    fault.sample += first_sample;
    fault.who = who;
    if (!is_gradient) faults.report(fault);
  });
}

void sum_paths(Job& job, const Lattice& lattice, const Array& arcs) {
  const Array losses = job.dense("losses", {lattice.samples}, DType::float32);
  const Array log_total = job.take({lattice.samples}, DType::float64);
  job.run(call::TransducerLattice{lattice.batch, arcs, 1 + job.options.fast_emit, log_total,
                                  lattice.shares});
  write_losses(job, losses, log_total, -1);
}

// Logits or their gradient, with a row for each cell.
struct Rows {
  explicit Rows(const Array& x) : data(x.data()), step(x.size(3)), type(x.dtype()) {}

  REEL_SHARED float get(int64_t cell, int64_t c) const {
    if (type == DType::float16) return static_cast<const Float16*>(data)[cell * step + c];
    if (type == DType::bfloat16) return static_cast<const BFloat16*>(data)[cell * step + c];
    return static_cast<const float*>(data)[cell * step + c];
  }

  REEL_SHARED void set(int64_t cell, int64_t c, float value) const {
    if (type == DType::float16) {
      static_cast<Float16*>(data)[cell * step + c] = static_cast<Float16>(value);
    } else if (type == DType::bfloat16) {
      static_cast<BFloat16*>(data)[cell * step + c] = static_cast<BFloat16>(value);
    } else {
      static_cast<float*>(data)[cell * step + c] = value;
    }
  }

  void* data;
  int64_t step;
  DType type;
};

// A lattice and its logits, as plain data.
struct Cells {
  Cells(const Job& job, const Lattice& lattice, const Array& given)
      : logits(given),
        labels(lattice.batch.labels.data<int64_t>()),
        input_lengths(lattice.batch.input_lengths.data<int64_t>()),
        target_lengths(lattice.batch.target_lengths.data<int64_t>()),
        norms(lattice.norms.data<float>()),
        time(lattice.time),
        positions(lattice.positions),
        durations(lattice.batch.durations.size()),
        classes(given.size(3) - durations),
        blank(lattice.batch.blank),
        from_logits(job.options.from_logits != 0) {}

  REEL_SHARED int64_t sample(int64_t cell) const { return cell / (time * positions); }
  REEL_SHARED int64_t label(int64_t cell) const {
    return labels[sample(cell) * positions + cell % positions];
  }
  REEL_SHARED bool is_live(int64_t cell) const {
    return cell / positions % time < input_lengths[sample(cell)] &&
           cell % positions <= target_lengths[sample(cell)];
  }

  // The logarithms of the sums of the two softmaxes.
  REEL_SHARED double class_shift(int64_t cell) const {
    return from_logits ? norms[2 * cell] - ::log(double{norms[2 * cell + 1]}) : 0;
  }
  REEL_SHARED double duration_shift(int64_t cell) const {
    if (durations == 0) return 0;
    float peak = -INFINITY, total = 0;
    for (int64_t k = 0; k < durations; ++k) peak = ::fmaxf(peak, logits.get(cell, classes + k));
    for (int64_t k = 0; k < durations; ++k) total += ::expf(logits.get(cell, classes + k) - peak);
    return double{peak} + ::logf(total);
  }

  REEL_SHARED float softmax(int64_t cell, int64_t c) const {
    return from_logits ? ::expf(logits.get(cell, c) - norms[2 * cell]) * norms[2 * cell + 1] : 0;
  }

  Rows logits;
  const int64_t *labels, *input_lengths, *target_lengths;
  const float* norms;
  int64_t time, positions, durations, classes, blank;
  bool from_logits;
};

Array read_logits(Job& job, const Lattice& lattice, bool is_gradient) {
  Array logits = job.scores("logits", 4);
  if (logits.shape() != lattice.cells(logits.size(3)) || !logits.is_contiguous())
    fail(job.who, ": logits is ", logits.shape(), ", but must be contiguous and ",
         lattice.cells(logits.size(3)));
  if (logits.dtype() != DType::float32 && (job.device.is_cpu() || logits.dtype() == DType::float64))
    fail(job.who, ": logits on ", job.device, " cannot be ", logits.dtype());
  check_batch(job, lattice, logits.size(3), is_gradient);
  return logits;
}

Array class_rows(const Array& x, const Lattice& lattice) {
  return Array::borrow(x.data(), {lattice.cell_count(), x.size(3)}, x.dtype(), x.device())
      .slice(1, 0, x.size(3) - lattice.batch.durations.size());
}

// The cross-entropy against the blank. It keeps the norms, and passes over a target of -1.
call::CrossEntropy softmax_call(Job& job, const Lattice& lattice, const Array& logits) {
  const int64_t count = lattice.cell_count();
  return {.logits = class_rows(logits, lattice),
          .targets = job.take({count}, DType::int64),
          .ignore_index = -1,
          .losses = job.take({count}, DType::float32),
          .weights = job.take({count}, DType::float32),
          .saved = Array::borrow(lattice.norms.data(), {count, 2}, DType::float32, job.device)};
}

void losses_of_logits(Job& job) {
  const Lattice lattice(job);
  const Array logits = read_logits(job, lattice, false);
  const Cells cells(job, lattice, logits);
  if (cells.from_logits) {
    const call::CrossEntropy softmax = softmax_call(job, lattice, logits);
    auto* targets = softmax.targets.data<int64_t>();
    each(job, lattice.cell_count(),
         [=] REEL_BODY(int64_t cell) { targets[cell] = cells.is_live(cell) ? cells.blank : -1; });
    job.run(softmax);
  }
  const Array arcs = job.take(lattice.cells(lattice.batch.arc_count()), DType::float64);
  auto* all = arcs.data<double>();
  each(job, lattice.cell_count(), [=] REEL_BODY(int64_t cell) {
    if (!cells.is_live(cell)) return;
    double* own = all + cell * (2 + cells.durations);
    const double of_classes = cells.class_shift(cell), of_durations = cells.duration_shift(cell);
    own[0] = cells.logits.get(cell, cells.blank) - of_classes;
    own[1] = cells.logits.get(cell, cells.label(cell)) - of_classes;
    for (int64_t k = 0; k < cells.durations; ++k)
      own[2 + k] = cells.logits.get(cell, cells.classes + k) - of_durations;
  });
  sum_paths(job, lattice, arcs);
}

// Each softmax times the cell's mass, less the shares of its arcs. The logits of the arcs are
// written again afterwards, so that they are rounded once.
void gradient_of_logits(Job& job) {
  const Lattice lattice(job);
  const Array logits = read_logits(job, lattice, true);
  const auto* upstream = job.dense("upstream", {lattice.samples}, DType::float32).data<float>();
  const Array gradient = job.dense("the gradient", logits.shape(), logits.dtype());
  const Cells cells(job, lattice, logits);
  const call::CrossEntropy softmax = softmax_call(job, lattice, logits);
  const Array& mass = softmax.losses;
  const auto* shares = lattice.shares.data<float>();
  auto* targets = softmax.targets.data<int64_t>();
  auto *masses = mass.data<float>(), *weights = softmax.weights.data<float>();
  each(job, lattice.cell_count(), [=] REEL_BODY(int64_t cell) {
    const float* own = shares + cell * (2 + cells.durations);
    const float scale = upstream[cells.sample(cell)];
    masses[cell] = scale != 0 && cells.is_live(cell) ? scale * (own[0] + own[1]) : 0;
    targets[cell] = cells.from_logits ? cells.blank : -1;
    weights[cell] = 0;
  });
  job.run(call::CrossEntropyGradient{softmax, mass, class_rows(gradient, lattice)});
  const Rows out(gradient);
  each(job, lattice.cell_count(), [=] REEL_BODY(int64_t cell) {
    const float total = masses[cell];
    if (total == 0) {
      for (int64_t k = 0; k < cells.durations; ++k) out.set(cell, cells.classes + k, 0);
      return;
    }
    const float* own = shares + cell * (2 + cells.durations);
    const float scale = upstream[cells.sample(cell)];
    const int64_t label = cells.label(cell);  // the blank, in a sample's last row
    out.set(cell, label, total * cells.softmax(cell, label) - scale * own[1]);
    out.set(cell, cells.blank, total * cells.softmax(cell, cells.blank) - scale * own[0]);
    const double shift = cells.duration_shift(cell);
    for (int64_t k = 0; k < cells.durations; ++k) {
      const auto power = static_cast<float>(cells.logits.get(cell, cells.classes + k) - shift);
      out.set(cell, cells.classes + k, total * ::expf(power) - scale * own[2 + k]);
    }
  });
}

call::Joiner read_joiner(Job& job, const Lattice& lattice, bool is_gradient) {
  const double dropout = job.options.dropout;
  if (!(dropout >= 0 && dropout < 1))
    fail(job.who, ": the dropout is ", dropout, ", not in [0, 1)");
  const Array encoded = job.scores("encoded", 3);
  const int64_t width = encoded.size(2);
  const DType type = encoded.dtype();
  const Array predicted = job.dense("predicted", {lattice.samples, lattice.positions, width}, type);
  const Array weight = job.scores("weight", 2);
  if (encoded.shape() != Shape{lattice.samples, lattice.time, width} || width == 0 ||
      weight.size(1) != width || weight.dtype() != type || !encoded.is_contiguous() ||
      !weight.is_contiguous())
    fail(job.who, ": encoded is ", encoded.shape(), " and weight ", weight.shape(),
         ", but they must be [N, T, width] and [classes, width], contiguous, and of one type");
  check_batch(job, lattice, weight.size(0), is_gradient);
  return {.batch = lattice.batch,
          .encoded = encoded,
          .predicted = predicted,
          .weight = Array::borrow(weight.data(), weight.shape(), type, job.device),
          .bias = job.dense("bias", {weight.size(0)}, type, true),
          .is_relu = job.options.is_relu != 0,
          .dropout = dropout,
          .state = job.dense("the seed", {2}, DType::int64, dropout == 0),
          .frames_in_draw = lattice.time,
          .norms = lattice.norms};
}

void losses_of_joiner(Job& job) {
  const Lattice lattice(job);
  call::Joiner call = read_joiner(job, lattice, false);
  call.arcs = job.take(lattice.cells(lattice.batch.arc_count()), DType::float64);
  job.run(call);
  sum_paths(job, lattice, call.arcs);
}

void gradients_of_joiner(Job& job) {
  const Lattice lattice(job);
  call::Joiner call = read_joiner(job, lattice, true);
  call.shares = lattice.shares;
  call.upstream = job.dense("upstream", {lattice.samples}, DType::float32);
  call.d_encoded = job.dense("encoded's gradient", call.encoded.shape(), DType::float32);
  call.d_predicted = job.dense("predicted's gradient", call.predicted.shape(), DType::float32);
  call.d_weight = job.dense("weight's gradient", call.weight.shape(), DType::float32);
  call.d_bias = job.dense("bias's gradient", {call.weight.size(0)}, DType::float32);
  job.run(call);
}

}  // namespace
}  // namespace reel::python

REEL_DEFINE_FUNCTION(reel_losses_transducer, "transducer", losses_of_logits)
REEL_DEFINE_FUNCTION(reel_losses_transducer_gradient, "transducer", gradient_of_logits)
REEL_DEFINE_FUNCTION(reel_losses_joiner, "transducer", losses_of_joiner)
REEL_DEFINE_FUNCTION(reel_losses_joiner_gradient, "transducer", gradients_of_joiner)
