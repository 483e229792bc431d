// CTC's recursions, bound by the latency of one frame after another.
//
// A thread keeps one pair of states in registers, and gets the label before it by a shuffle. States
// depend only on lower ones, so warps form a pipeline: each runs one chunk of frames behind the
// warp below, whose last label it reads from shared memory. There is one barrier for each chunk,
// and none for each frame. A long target continues the pipeline over several blocks, through global
// memory. Alpha and beta, and all samples, run side by side. Emissions are fetched a chunk ahead.
#include <cuda_pipeline_primitives.h>

#include <reel/backends/cuda/ctc_support.cuh>
#include <reel/backends/shared/ctc_wide.hpp>
#include <reel/backends/shared/support.hpp>

namespace reel::cuda {
namespace {

using namespace ctc;

constexpr int chunk = frames_per_rescale;
constexpr int batch = 4;       // steps whose emissions are waited for together
constexpr int most_warps = 5;  // in a block: their emissions fill its 48 KiB of shared memory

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

// What all lanes of a warp need for one step.
struct alignas(16) Common {
  Cell edge;   // the label below the warp
  Cell blank;  // the blank's emission
};

// Each has two halves, by the chunk's parity: one is filled while the other is read.
struct SharedCells {
  Cell labels[most_warps][2][chunk][warp_size];  // emissions
  Common common[most_warps + 1][2][chunk];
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
        emission_bytes_(int64_t{sizeof(Cell)} * pace_ * problem.columns()),
        row_bytes_(int64_t{sizeof(Cell)} * pace_ * lattice.row_cells) {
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
      }
    }
    if (direction_ != forward) return;
    if (pair_ == extent_.labels) ends[2 * n_] = state_.blank;
    if (pair_ == larger(extent_.labels - 1, 0))
      ends[2 * n_ + 1] = extent_.labels > 0 ? state_.label : zero_cell();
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

  // Starts copying the label's emissions for `batch` more steps, of which `left` exist.
  __device__ __forceinline__ void fetch_labels(Cell* to, int left) {
#pragma unroll
    for (int k = 0; k < batch; ++k) {
      if (k < left) __pipeline_memcpy_async(to + k * warp_size, label_emissions_, sizeof(Cell));
      label_emissions_ = stepped(label_emissions_, emission_bytes_);
    }
    __pipeline_commit();
  }

  __device__ void fetch_chunk(int c) {
#pragma unroll 1
    for (int first = 0; first < chunk; first += batch) {
      fetch_labels(&shared_.labels[slot_][c & 1][first][lane_], steps_left(c) - first);
    }
  }

  // Lane k fetches what is common to step k of a chunk. A handed-in edge is 0 until it is ready.
  __device__ __forceinline__ void fetch_common(int c) {
    if (lane_ >= smaller(steps_left(c), chunk)) return;
    const int step = c * chunk + lane_;
    next_blank_ = *stepped(blank_emissions_, step * emission_bytes_);
    if (handed_in_ != nullptr) next_edge_ = handed_in_[step];
  }

  __device__ __forceinline__ void share_common(int c, Band below) const {
    if (lane_ < smaller(steps_left(c), chunk)) {
      Common& common = shared_.common[slot_][c & 1][lane_];
      common.blank = next_blank_;
      if (c < below.first || c > below.last) {
        common.edge = zero_cell();
      } else if (handed_in_ != nullptr) {
        uint64_t word = next_edge_;
        while (word == 0) word = handed_in_[c * chunk + lane_];
        common.edge = bits_as<Cell>(word);
      }
    }
    __syncwarp();
  }

  template <Keep keep>
  __device__ __forceinline__ void step(Common common, Cell emission, Cell& next_edge) {
    if (lane_ == warp_size - 1) next_edge = state_.label;
    Cell previous{__shfl_up_sync(all_lanes, state_.label.mantissa, 1),
                  __shfl_up_sync(all_lanes, state_.label.exponent, 1)};
    if (lane_ == 0) previous = common.edge;
    const Pair in = arrivals(state_, previous, repeats_);
    state_ = {in.blank * common.blank, in.label * emission};
    if constexpr (keep != Keep::nothing) {
      if (pair_ <= extent_.labels) *row_ = {keep == Keep::alpha ? state_ : in};
      row_ = stepped(row_, row_bytes_);
    }
  }

  __device__ void save_checkpoint(int step) const {
    Cell* checkpoint = lattice_.checkpoint_after(direction_, n_, frame(step), extent_);
    if (checkpoint == nullptr || pair_ > extent_.labels) return;
    reinterpret_cast<StoredPair*>(checkpoint)[pair_] = {
        {rescaled(state_.blank), rescaled(state_.label)}};
  }

  template <Keep keep>
  __device__ __forceinline__ void run_chunk(int c) {
    const Common* common = shared_.common[slot_][c & 1];
    Common* above = shared_.common[slot_ + 1][c & 1];
    const Cell* labels = &shared_.labels[slot_][c & 1][0][lane_];
    Cell* next_labels = &shared_.labels[slot_][~c & 1][0][lane_];
    const int left = steps_left(c);
    if (left >= chunk && (keep != Keep::nothing || !has_checkpoint(c))) {
#pragma unroll 1
      for (int first = 0; first < chunk; first += batch) {
        __pipeline_wait_prior(chunk / batch - 1);
        Common shared[batch];
        Cell emissions[batch];
#pragma unroll
        for (int k = 0; k < batch; ++k) {
          shared[k] = common[first + k];
          emissions[k] = labels[(first + k) * warp_size];
        }
        fetch_labels(next_labels + first * warp_size, left - chunk - first);
#pragma unroll
        for (int k = 0; k < batch; ++k) step<keep>(shared[k], emissions[k], above[first + k].edge);
      }
    } else {
      __pipeline_wait_prior(0);
      fetch_chunk(c + 1);
#pragma unroll 1
      for (int k = 0; k < smaller(left, chunk); ++k) {
        step<keep>(common[k], labels[k * warp_size], above[k].edge);
        if constexpr (keep == Keep::nothing) save_checkpoint(c * chunk + k);
      }
    }
    state_ = {rescaled(state_.blank), rescaled(state_.label)};
    if (handed_out_ == nullptr) return;
    __syncwarp();
    if (lane_ < smaller(left, chunk))
      handed_out_[c * chunk + lane_] = bits_as<uint64_t>(above[lane_].edge);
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
    if (own.last >= 0) {
      const int first = own.first * chunk;
      if constexpr (keep != Keep::nothing) {
        row_ = reinterpret_cast<StoredPair*>(lattice_.row(direction_, n_, frame(first))) + pair_;
      }
      label_emissions_ = stepped(label_emissions_, first * emission_bytes_);
      fetch_chunk(own.first);
      fetch_common(own.first);
    }
    for (int round = rounds.first; round <= rounds.last; ++round) {
      const int c = round - slot_;
      if (c >= own.first && c <= own.last) {
        share_common(c, below);
        fetch_common(c + 1);
        run_chunk<keep>(c);
      }
      __syncthreads();
    }
    __pipeline_wait_prior(0);
  }

  const Lattice& lattice_;
  SharedCells& shared_;
  int slot_, lane_, n_, direction_;
  Extent extent_;
  Band steps_;
  int first_warp_, warps_, pair_, pace_;
  int64_t emission_bytes_, row_bytes_;  // from one step to the next
  bool repeats_;
  const Cell *label_emissions_, *blank_emissions_;
  volatile uint64_t *handed_in_, *handed_out_;
  Cell next_blank_{};
  uint64_t next_edge_ = 0;
  StoredPair* row_;
  Pair state_;
};

// What a sample needs apart from its recursions. It runs beside them, and so takes no time.
__device__ void survey(const Problem& problem, const Lattice& lattice, const Pipeline& pipeline,
                       int n, const FaultSink& faults) {
  check_targets(problem, n, faults);
  if (Warp::slot() != 0) return;
  const int frames = problem.extent(n).frames;
  double sum = 0;
  constexpr int in_flight = 8;
  for (int first = Warp::rank(); first < frames; first += in_flight * warp_size) {
    Norm norms[in_flight];
    for (int k = 0; k < in_flight; ++k) {
      norms[k] =
          first + k * warp_size < frames ? lattice.norm(n, first + k * warp_size) : Norm{0, 1};
    }
    for (const Norm norm : norms) sum += log_normaliser(problem, norm);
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
  const Cell total = pipeline.ends[2 * n] + pipeline.ends[2 * n + 1];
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
  launch(gpu, recur, int64_t{problem.samples} * per_sample, pipeline.warps * warp_size, problem,
         lattice, pipeline, gpu.faults);
  launch(gpu, finish, problem.samples, block_threads, problem, lattice, pipeline);
}

int64_t workspace_bytes(const call::CtcRecursions& call) { return Pipeline(call).bytes; }

}  // namespace

void install_ctc_recursions(Table& table) {
  table.entry<call::CtcRecursions>() = {run_recursions, has_narrow_scores, workspace_bytes};
}

}  // namespace reel::cuda
