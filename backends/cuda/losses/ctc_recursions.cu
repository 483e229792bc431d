// CTC's recursions, bound by the latency of one frame after another.
//
// A thread keeps one pair of states in registers, and gets the label before it by a shuffle. States
// depend only on lower ones, so warps form a pipeline: each runs one chunk of frames behind the
// warp below, whose last label it reads from shared memory. There is one barrier for each chunk,
// and none for each frame. A long target continues the pipeline over several blocks, through global
// memory. Alpha and beta, and all samples, run side by side.
#include <reel/backends/cuda/losses/ctc_support.cuh>
#include <reel/backends/shared/ctc_wide.hpp>
#include <reel/backends/shared/support.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

using namespace ctc;

constexpr int chunk = frames_per_rescale;
constexpr int most_warps = 8;

// How the work is divided, and the parts of the workspace.
struct Pipeline {
  int warps, blocks;  // in a block, and for one direction of one sample
  int frames;         // in the lattice, rounded up to whole chunks
  Cell* emissions;
  Cell* ends;           // [N, 2]: alpha's last blank and last label, at the last frame
  double* normalisers;  // [N]
  double* scratch;      // [N, 2, row_cells], for wide samples
  // Zeroed before use. Blocks take their places in the order in which they start, so one never
  // waits for a block that has not. No cell is all zeros, so a handed-over cell marks itself ready.
  unsigned* tickets;
  uint64_t* handovers;  // [N * directions, blocks - 1, frames]
  int64_t zeroed_bytes, bytes = 0;

  explicit Pipeline(const call::CtcRecursions& call) {
    const Problem problem(call.batch);
    const Lattice lattice(call);
    const int64_t samples = problem.samples;
    const int64_t lines = samples * lattice.directions();
    const int64_t all_warps = ceil_div(problem.max_labels + 1, warp_size);
    // A multiprocessor runs four warps at full speed, but a hop between blocks costs latency too.
    const int64_t spread =
        ceil_div(lines * all_warps, context(call.batch.scores.device()).multiprocessors);
    blocks =
        all_warps <= most_warps
            ? 1
            : static_cast<int>(ceil_div(all_warps, std::clamp<int64_t>(spread, 4, most_warps)));
    warps = static_cast<int>(ceil_div(all_warps, blocks));
    frames = static_cast<int>(round_up(lattice.end - lattice.begin, chunk));

    const auto take = [&]<class T>(T*& part, int64_t count) {
      part =
          call.workspace.defined() ? reinterpret_cast<T*>(call.workspace.data() + bytes) : nullptr;
      bytes += round_up(count * int64_t{sizeof(T)}, 256);
    };
    take(tickets, 1);
    take(handovers, lines * (blocks - 1) * frames);
    zeroed_bytes = bytes;
    take(emissions, samples * (lattice.end - lattice.begin) * problem.columns());
    take(ends, 2 * samples);
    take(normalisers, samples);
    take(scratch, 2 * samples * lattice.row_cells);
  }
};

struct alignas(16) StoredPair {
  Pair pair;
};

// Volatile stores keep their order. The compiler would gather plain ones at the end of a chunk,
// where all warps would then wait for the memory together, with no arithmetic to hide it.
__device__ __forceinline__ void store_now(StoredPair* global, Pair pair, bool wanted) {
  asm volatile(
      "{.reg .pred p; setp.ne.s32 p, %5, 0; @p st.volatile.global.v4.b32 [%0], {%1, %2, %3, "
      "%4};}" ::"l"(global),
      "r"(bits_as<int>(pair.blank.mantissa)), "r"(pair.blank.exponent),
      "r"(bits_as<int>(pair.label.mantissa)), "r"(pair.label.exponent), "r"(wanted ? 1 : 0));
}

__device__ __forceinline__ void store_now(Cell* shared, Cell cell, bool wanted) {
  if (wanted) *reinterpret_cast<volatile uint64_t*>(shared) = bits_as<uint64_t>(cell);
}

struct SharedCells {
  Cell edges[most_warps + 1][2][chunk];  // [w]: the label below warp w, by the chunk's parity
  Cell blanks[most_warps][chunk];        // the blank's emissions
};

enum class Keep { nothing, alpha, beta };

// One thread's part in one direction of one sample.
class Recursion {
 public:
  __device__ Recursion(const Problem& problem, const Lattice& lattice, const Pipeline& pipeline,
                       SharedCells& shared, int line, int block)
      : lattice_(lattice),
        shared_(shared),
        slot_(__shfl_sync(all_lanes, Warp::slot(), 0)),  // tells the compiler that it is uniform
        lane_(Warp::rank()),
        n_(line / lattice.directions()),
        direction_(line % lattice.directions()),
        extent_(problem.extent(n_)),
        steps_(lattice.steps(direction_, extent_)),
        first_warp_(block * pipeline.warps),
        warps_(pipeline.warps),
        pair_(first_warp_ * warp_size + static_cast<int>(threadIdx.x)),
        pace_(direction_ == forward ? 1 : -1),
        emission_step_(pace_ * problem.columns()) {
    const int position = direction_ == forward ? pair_ : extent_.labels - 1 - pair_;
    const bool labelled = pair_ < extent_.labels;
    repeats_ =
        labelled && pair_ > 0 && problem.label(n_, position) == problem.label(n_, position - pace_);
    const int64_t row = int64_t{n_} * (lattice.end - lattice.begin) + frame(0) - lattice.begin;
    const Cell* emissions = pipeline.emissions + row * problem.columns();
    blank_emissions_ = emissions + problem.blank_column();
    label_emissions_ = labelled ? emissions + problem.label_column(n_, position) : blank_emissions_;
    uint64_t* handovers =
        pipeline.handovers + (int64_t{line} * (pipeline.blocks - 1) + block) * pipeline.frames;
    handed_in_ = block > 0 && slot_ == 0 ? handovers - pipeline.frames : nullptr;
    handed_out_ = block + 1 < pipeline.blocks && slot_ + 1 == warps_ ? handovers : nullptr;
  }

  __device__ void run(Cell* ends) {
    state_ = {pair_ == 0 && extent_.labels <= extent_.frames ? one_cell() : zero_cell(),
              zero_cell()};
    const bool wanted = steps_.first <= steps_.last && extent_.labels <= extent_.frames;
    if (wanted && !(lattice_.resume && lattice_.wide[n_])) {
      if (steps_.first > 0) resume();
      if (lattice_.alpha == nullptr) {
        sweep<Keep::nothing>();
      } else if (direction_ == forward) {
        sweep<Keep::alpha>();
      } else {
        sweep<Keep::beta>();
        keep_checkpoint(steps_.last - steps_.first);
      }
    }
    if (direction_ != forward) return;
    if (pair_ == extent_.labels) ends[int64_t{2} * n_] = state_.blank;
    if (pair_ == larger(extent_.labels - 1, 0))
      ends[int64_t{2} * n_ + 1] = extent_.labels > 0 ? state_.label : zero_cell();
  }

 private:
  // Steps are counted from the lattice's first here.
  __device__ int frame(int step) const {
    return frame_at(direction_, steps_.first + step, extent_);
  }
  __device__ int steps_left(int c) const { return steps_.last - steps_.first + 1 - c * chunk; }

  // The chunks in which one of a warp's pairs is in the band, or the next warp needs its last
  // label.
  __device__ Band chunks_of(int warp) const {
    const int lowest = warp * warp_size;
    const int first = larger(lowest, steps_.first) - steps_.first;
    const int last =
        smaller(extent_.frames - extent_.labels + lowest + warp_size, steps_.last) - steps_.first;
    if (warp < 0 || lowest > extent_.labels || first > last) return {0, -1};
    return {first / chunk, last / chunk};
  }

  __device__ void resume() {
    state_.blank = zero_cell();
    const Band band = pair_band(steps_.first - 1, extent_.frames, extent_.labels);
    if (pair_ >= band.first && pair_ <= band.last) {
      state_ = reinterpret_cast<const StoredPair*>(lattice_.entry(direction_, n_))[pair_].pair;
    }
  }

  __device__ __forceinline__ void keep_checkpoint(int step) const {
    Cell* checkpoint = lattice_.checkpoint_after(direction_, n_, frame(step), extent_);
    if (checkpoint == nullptr || pair_ > extent_.labels) return;
    reinterpret_cast<StoredPair*>(checkpoint)[pair_] = {
        {rescaled(state_.blank), rescaled(state_.label)}};
  }

  // What a chunk reads from global memory. It is fetched a chunk ahead.
  struct Inputs {
    Cell labels[chunk];
    Cell blank;     // lane k has step k's
    uint64_t edge;  // likewise, or 0 if the block below has not got there yet
  };

  __device__ __forceinline__ void fetch(int c, Inputs& inputs) const {
    const int left = steps_left(c);
    const int64_t bytes = emission_step_ * int64_t{sizeof(Cell)};
    const Cell* label = stepped(label_emissions_, int64_t{c} * chunk * bytes);
#pragma unroll
    for (int k = 0; k < chunk; ++k, label = stepped(label, bytes)) {
      if (k < left) inputs.labels[k] = *label;
    }
    const int step = c * chunk + lane_;
    if (lane_ >= smaller(left, chunk)) return;
    inputs.blank = *stepped(blank_emissions_, step * bytes);
    if (handed_in_ != nullptr) inputs.edge = handed_in_[step];
  }

  // Puts the chunk's edges and blank emissions where the whole warp can read them.
  __device__ __forceinline__ void share(int c, const Inputs& inputs, Band below) const {
    const int k = lane_;
    if (k < smaller(steps_left(c), chunk)) {
      shared_.blanks[slot_][k] = inputs.blank;
      Cell& edge = shared_.edges[slot_][c % 2][k];
      if (c < below.first || c > below.last) {
        edge = zero_cell();
      } else if (handed_in_ != nullptr) {
        uint64_t word = inputs.edge;
        while (word == 0) word = handed_in_[c * chunk + k];
        edge = bits_as<Cell>(word);
      }
    }
    __syncwarp();
  }

  // A `Plain` chunk is whole, and has no checkpoint.
  template <Keep keep, bool Plain>
  __device__ __forceinline__ void run_chunk(int c, const Inputs& inputs) {
    const Cell* edges = shared_.edges[slot_][c % 2];
    const Cell* blanks = shared_.blanks[slot_];
    Cell* next_edges = shared_.edges[slot_ + 1][c % 2];
    const bool exists = pair_ <= extent_.labels;
    const int64_t row_bytes = int64_t{sizeof(Cell)} * pace_ * lattice_.row_cells;
    StoredPair* row = keep == Keep::nothing ? nullptr : stepped(rows_, row_bytes * c * chunk);
    Cell edge[chunk];
    Cell blank[chunk];
#pragma unroll
    for (int k = 0; k < chunk; ++k) {
      edge[k] = edges[k];
      blank[k] = blanks[k];
    }
#pragma unroll
    for (int k = 0; k < chunk; ++k) {
      if (!Plain && k >= steps_left(c)) break;
      store_now(next_edges + k, state_.label, lane_ == warp_size - 1);
      Cell previous{__shfl_up_sync(all_lanes, state_.label.mantissa, 1),
                    __shfl_up_sync(all_lanes, state_.label.exponent, 1)};
      if (lane_ == 0) previous = edge[k];
      const Pair in = arrivals(state_, previous, repeats_);
      state_ = {in.blank * blank[k], in.label * inputs.labels[k]};
      if constexpr (keep != Keep::nothing) {
        store_now(row, keep == Keep::alpha ? state_ : in, exists);
        row = stepped(row, row_bytes);
      }
      if constexpr (keep == Keep::nothing && !Plain) keep_checkpoint(c * chunk + k);
    }
    state_ = {rescaled(state_.blank), rescaled(state_.label)};
    if (handed_out_ == nullptr) return;
    __syncwarp();
    if (lane_ < smaller(steps_left(c), chunk)) {
      handed_out_[c * chunk + lane_] = bits_as<uint64_t>(next_edges[lane_]);
    }
  }

  __device__ bool has_checkpoint(int c) const {
    if (lattice_.checkpoints == nullptr) return false;
    const int lowest = smaller(frame(c * chunk), frame(c * chunk + chunk - 1));
    return (lowest + chunk) / lattice_.spacing > (lowest - 1) / lattice_.spacing;
  }

  template <Keep keep>
  __device__ void sweep() {
    const Band own = chunks_of(first_warp_ + slot_);
    const Band below = chunks_of(first_warp_ + slot_ - 1);
    Band rounds{INT32_MAX, -1};
    for (int w = 0; w < warps_; ++w) {
      const Band chunks = chunks_of(first_warp_ + w);
      if (chunks.last < 0) continue;
      rounds = {smaller(rounds.first, chunks.first + w), larger(rounds.last, chunks.last + w)};
    }
    if constexpr (keep != Keep::nothing) {
      rows_ = reinterpret_cast<StoredPair*>(lattice_.row(direction_, n_, frame(0))) + pair_;
    }
    Inputs next{};
    if (own.last >= 0) fetch(own.first, next);
    for (int round = rounds.first; round <= rounds.last; ++round) {
      const int c = round - slot_;
      if (c >= own.first && c <= own.last) {
        const Inputs inputs = next;
        if (c < own.last) fetch(c + 1, next);
        share(c, inputs, below);
        if (steps_left(c) >= chunk && (keep != Keep::nothing || !has_checkpoint(c))) {
          run_chunk<keep, true>(c, inputs);
        } else {
          run_chunk<keep, false>(c, inputs);
        }
      }
      __syncthreads();
    }
  }

  const Lattice& lattice_;
  SharedCells& shared_;
  int slot_, lane_, n_, direction_;
  Extent extent_;
  Band steps_;
  int first_warp_, warps_, pair_, pace_, emission_step_;
  bool repeats_;
  const Cell *label_emissions_, *blank_emissions_;
  volatile uint64_t *handed_in_, *handed_out_;
  StoredPair* rows_;
  Pair state_;
};

// What a sample needs apart from its recursions. It runs beside them, and so takes no time.
__device__ void survey(const Problem& problem, const Lattice& lattice, const Pipeline& pipeline,
                       int n, const FaultSink& faults) {
  if (lattice.begin == 0) check_targets(problem, n, faults);
  if (Warp::slot() != 0 || !lattice.settles(problem.extent(n))) return;
  const int frames = problem.extent(n).frames;
  double sum = 0;
  constexpr int in_flight = 8;
  for (int first = Warp::rank(); first < frames; first += in_flight * warp_size) {
    Norm norms[in_flight];
#pragma unroll
    for (int k = 0; k < in_flight; ++k) {
      norms[k] =
          first + k * warp_size < frames ? lattice.norm(n, first + k * warp_size) : Norm{0, 1};
    }
#pragma unroll
    for (int k = 0; k < in_flight; ++k) sum += log_normaliser(problem, norms[k]);
  }
  sum = Warp::sum(sum);
  if (Warp::rank() == 0) pipeline.normalisers[n] = sum;
}

// Unless the lattice is resumed, the last N blocks survey the samples.
__global__ void __launch_bounds__(most_warps* warp_size)
    recur(const __grid_constant__ Problem problem, const __grid_constant__ Lattice lattice,
          const __grid_constant__ Pipeline pipeline, FaultSink faults) {
  await_turn();
  __shared__ SharedCells shared;
  __shared__ int ticket;
  const int lines = problem.samples * lattice.directions();
  int place = static_cast<int>(blockIdx.x);
  if (place >= lines * pipeline.blocks) {
    return survey(problem, lattice, pipeline, place - lines * pipeline.blocks, faults);
  }
  if (pipeline.blocks > 1) {
    if (threadIdx.x == 0) ticket = static_cast<int>(atomicAdd(pipeline.tickets, 1));
    __syncthreads();
    place = ticket;
  }
  Recursion(problem, lattice, pipeline, shared, place % lines, place / lines).run(pipeline.ends);
}

// A block for each sample.
__global__ void __launch_bounds__(block_threads)
    finish(const __grid_constant__ Problem problem, const __grid_constant__ Lattice lattice,
           const __grid_constant__ Pipeline pipeline) {
  await_turn();
  const int n = static_cast<int>(blockIdx.x);
  double* scratch = pipeline.scratch + int64_t{2} * n * lattice.row_cells;
  if (lattice.resume) {
    if (lattice.wide[n]) resume_wide(Block(), problem, lattice, n, scratch);
    return;
  }
  if (!lattice.settles(problem.extent(n))) return;
  const Cell total = pipeline.ends[int64_t{2} * n] + pipeline.ends[int64_t{2} * n + 1];
  settle(Block(), problem, lattice, n, pipeline.normalisers[n], trusted_log(total), scratch);
}

void run_recursions(const call::CtcRecursions& call) {
  const Context& gpu = context(call.batch.scores.device());
  const Problem problem(call.batch);
  const Lattice lattice(call);
  const Pipeline pipeline(call);
  if (pipeline.blocks > 1) {
    check(cudaMemsetAsync(pipeline.tickets, 0, pipeline.zeroed_bytes, gpu.stream), "clear memory");
  }
  find_emissions(call, pipeline.emissions);
  const int per_sample = lattice.directions() * pipeline.blocks + (lattice.resume ? 0 : 1);
  launch<Start::after_previous>(gpu, recur, int64_t{problem.samples} * per_sample,
                                pipeline.warps * warp_size, problem, lattice, pipeline,
                                fault_sink(gpu));
  launch(gpu, finish, problem.samples, block_threads, problem, lattice, pipeline);
}

int64_t workspace_bytes(const call::CtcRecursions& call) { return Pipeline(call).bytes; }

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::CtcRecursions>() = {run_recursions, needs_narrow_scores, workspace_bytes};
});

}  // namespace reel::cuda
