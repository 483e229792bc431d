// Exchanges between the processes of a job.
#pragma once

#include <reel/core/array.hpp>
#include <reel/core/detail/scalar.hpp>

namespace reel {

/// What all ranks do together. They must agree on every field.
struct Exchange {
  enum class Kind : int32_t { all_reduce, broadcast, all_gather, reduce_scatter };
  Kind kind = Kind::all_reduce;
  DType type = DType::uint8;  // for a reduction, a lane type other than boolean
  int64_t count = 0;          // of the elements that each rank gives
  Scalar op = Scalar::add;    // or mul, minimum or maximum
  int root = 0;               // or for the shards of a weight, its number from 1

  int64_t bytes() const { return count * size_of(type); }
  bool operator==(const Exchange&) const = default;
};

REEL_API std::string to_string(const Exchange& exchange);

namespace detail {

/// Exchanges host memory. It lasts as long as the process.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Returns a ticket for `finish`, until which both blocks must stay.
  virtual int64_t begin(const Exchange& exchange, const void* from, void* to) = 0;
  virtual void finish(int64_t ticket) = 0;
  /// Notes an exchange that goes by other means, so that ranks out of step are still found out.
  virtual void announce(const Exchange& exchange) = 0;
  /// Lets go of the memory of unfinished exchanges. If there are any, no more can be made.
  virtual void abandon() = 0;
  /// Ends every process of the job.
  [[noreturn]] virtual void abort(int status) = 0;

  void run(const Exchange& exchange, const void* from, void* to) {
    finish(begin(exchange, from, to));
  }

  int rank = 0, size = 1;
  int machine = 0;        // the lowest rank that shares this one's memory
  bool is_alone = false;  // this rank works while the others wait
};

}  // namespace detail
using detail::Transport;

namespace call {

/// Half of an exchange of contiguous arrays. Other work may run between the halves, and every rank
/// begins its exchanges in the same order.
struct Collective {
  /// What the halves share.
  struct Progress {
    Transport* transport;
    Exchange exchange;
    void* communicator;  // from `Table::connect`; null to go through the host
    int64_t ticket = 0;
    Array host_from, host_to;
    std::shared_ptr<void> event;
  };
  Array from, to;
  std::shared_ptr<Progress> progress;
  bool finishes = false;

  bool needs_host() const { return progress->communicator == nullptr; }

  void list(auto& v) {
    v.fixed(finishes).shared(progress).read(from).access(finishes, true, to);
    auto& [kind, type, count, op, root] = progress->exchange;
    v.fixed(progress->transport, progress->communicator, kind, type, count, op, root);
  }
};

}  // namespace call

/// Unlike any other entry, this waits for the device.
REEL_API void run_through_host(const call::Collective& call);

/// An exchange that has begun, or that a compiled step will begin.
class REEL_API PendingExchange {
 public:
  PendingExchange(Transport& transport, const Exchange& exchange, const Array& from);
  PendingExchange(PendingExchange&&) noexcept = default;
  PendingExchange& operator=(PendingExchange&&) = delete;
  ~PendingExchange();

  /// Has the shape of `from`, after an axis for the ranks if it gathers, or without the first axis
  /// if it scatters.
  Array finish();

 private:
  call::Collective call_;
};

}  // namespace reel

/// Defined by the MPI library. It starts MPI.
extern "C" REEL_API reel::Transport* reel_open_mpi();
