// Exchanges of host memory, as MPI's non-blocking collectives. MPI moves them on only while it is
// being called, so a thread calls it now and then while the program computes. That thread sleeps in
// between, since it shares a core with the work.
#include <algorithm>
#include <climits>
#include <condition_variable>
#include <cstring>
#include <map>
#include <mutex>
#include <reel/training/distributed/mpi/ring.hpp>
#include <thread>
#include <vector>

namespace reel::mpi {
namespace {

using namespace std::chrono_literals;
using Requests = std::vector<MPI_Request>;

MPI_Datatype datatype_of(DType lane) {
  if (is_floating(lane)) return lane == DType::float32 ? MPI_FLOAT : MPI_DOUBLE;
  if (lane == DType::uint64) return MPI_UINT64_T;
  return lane == DType::int32 ? MPI_INT32_T : MPI_INT64_T;
}

MPI_Op operation_of(Scalar op) {
  if (op == Scalar::add || op == Scalar::mul) return op == Scalar::add ? MPI_SUM : MPI_PROD;
  return op == Scalar::minimum ? MPI_MIN : MPI_MAX;
}

// Ours alone, so that the program may use MPI too.
MPI_Comm own_communicator() {
  MPI_Comm communicator = MPI_COMM_NULL;
  check(MPI_Comm_dup(MPI_COMM_WORLD, &communicator), "make a communicator");
  MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN);
  return communicator;
}

class MpiTransport final : public Transport {
 public:
  MpiTransport() {
    MPI_Comm_rank(world_, &rank);
    MPI_Comm_size(world_, &size);
    MPI_Comm near = MPI_COMM_NULL;
    check(MPI_Comm_split_type(world_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &near),
          "find the ranks on this machine");
    check(MPI_Allreduce(&rank, &machine, 1, MPI_INT, MPI_MIN, near), "name this machine");
    MPI_Comm_free(&near);
    helper_ = std::thread([this] { help(); });
  }

  int64_t begin(const Exchange& exchange, const void* from, void* to) override {
    const bool scatters = exchange.kind == Exchange::Kind::reduce_scatter;
    if ((scatters || exchange.kind == Exchange::Kind::all_gather) &&
        exchange.bytes() / (scatters ? size : 1) > INT_MAX)
      fail(to_string(exchange), ": a rank can give another at most 2 GiB through the host");
    Operation operation{exchange, static_cast<const std::byte*>(from), static_cast<std::byte*>(to)};
    if (scatters) operation.parts = std::make_shared<Buffer>(Device::cpu(), exchange.bytes());
    const int64_t ticket = add(operation);
    if (exchange.bytes() >= 64 << 10) wake_.notify_one();
    return ticket;
  }

  void announce(const Exchange& exchange) override { add({.intent = exchange, .is_ours = false}); }

  // It spins at first, since the other ranks are mostly close behind.
  void finish(int64_t ticket) override {
    const auto spin_until = std::chrono::steady_clock::now() + 200ms;
    for (std::unique_lock lock(mutex_); poll(), open_.contains(ticket); lock.lock()) {
      check_usable();
      lock.unlock();
      if (std::chrono::steady_clock::now() < spin_until) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(200us);
      }
    }
  }

  // Any further call of MPI might write to that memory. So this rank falls silent.
  void abandon() override {
    const std::lock_guard lock(mutex_);
    is_broken_ = is_broken_ ||
                 std::ranges::any_of(open_, [](const auto& entry) { return entry.second.is_ours; });
  }

  [[noreturn]] void abort(int status) override { abort_job(status); }

  /// Waits for the other ranks to leave too.
  void leave() {
    std::fflush(nullptr);
    if (is_broken_) end_job(message("rank ", rank, " has ended after a failed exchange"));
    finish(add({}));
    {
      const std::lock_guard lock(mutex_);
      has_left_ = true;
    }
    wake_.notify_one();
    helper_.join();
    ring_.close();
  }

 private:
  struct Operation {
    Intent intent{};
    const std::byte* from = nullptr;
    std::byte* to = nullptr;
    bool is_ours = true;
    Requests requests{};
    std::shared_ptr<Buffer> parts{};  // for a reduce-scatter: what each rank has sent to this one
  };

  void check_usable() const {
    if (is_broken_) fail("the ranks cannot go on, since an earlier step failed during an exchange");
    if (has_left_) fail("the ranks cannot exchange anything after MPI_Finalize");
  }

  int64_t add(const Operation& operation) {
    const std::lock_guard lock(mutex_);
    check_usable();
    ring_.tell(operation.intent);
    open_.emplace(added_, operation);
    poll();
    return added_++;
  }

  // MPI counts in 32 bits, so a long array goes in pieces.
  Requests post(const Operation& operation) const {
    Requests requests;
    const auto& [intent, from, to, is_ours, unused, parts] = operation;
    if (!is_ours) return requests;
    if (!intent) {
      check(MPI_Ibarrier(world_, &requests.emplace_back()), "leave");
      return requests;
    }
    if (parts) return post_parts(operation);
    const bool gathers = intent->kind == Exchange::Kind::all_gather;
    const int64_t piece = gathers ? INT_MAX : 1 << 30;
    for (int64_t done = 0; done < intent->bytes(); done += piece) {
      const auto bytes = static_cast<int>(std::min(piece, intent->bytes() - done));
      MPI_Request* request = &requests.emplace_back();
      if (gathers) {
        check(MPI_Iallgather(from, bytes, MPI_BYTE, to, bytes, MPI_BYTE, world_, request),
              "gather");
      } else if (intent->kind == Exchange::Kind::broadcast) {
        if (rank == intent->root) std::memcpy(to + done, from + done, bytes);
        check(MPI_Ibcast(to + done, bytes, MPI_BYTE, intent->root, world_, request), "broadcast");
      } else {
        check(
            MPI_Iallreduce(from + done, to + done, static_cast<int>(bytes / size_of(intent->type)),
                           datatype_of(intent->type), operation_of(intent->op), world_, request),
            "reduce");
      }
    }
    return requests;
  }

  // Open MPI's own reduce-scatter sends all to one rank first.
  Requests post_parts(const Operation& operation) const {
    const auto bytes = static_cast<int>(operation.parts->bytes() / size);
    Requests requests(1);
    check(MPI_Ialltoall(operation.from, bytes, MPI_BYTE, operation.parts->data(), bytes, MPI_BYTE,
                        world_, requests.data()),
          "scatter");
    return requests;
  }

  void add_up_parts(const Exchange& exchange, const Buffer& parts, std::byte* to) const {
    const int64_t bytes = parts.bytes() / size;
    std::memcpy(to, parts.data(), bytes);
    for (int i = 1; i < size; ++i) {
      check(MPI_Reduce_local(parts.data() + i * bytes, to, static_cast<int>(exchange.count / size),
                             datatype_of(exchange.type), operation_of(exchange.op)),
            "add");
    }
  }

  // An operation is posted only once the previous rank has agreed to it.
  void poll() {
    if (is_broken_) return;
    for (const int64_t agreed = ring_.poll(); posted_ < agreed; ++posted_)
      open_[posted_].requests = post(open_[posted_]);
    for (auto entry = open_.begin(); entry != open_.end() && entry->first < posted_;) {
      Requests& requests = entry->second.requests;
      int done = 0;
      check(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done,
                        MPI_STATUSES_IGNORE),
            "finish an exchange");
      if (const Operation& each = entry->second; done != 0 && each.parts && each.intent)
        add_up_parts(*each.intent, *each.parts, each.to);
      entry = done != 0 ? open_.erase(entry) : std::next(entry);
    }
  }

  void help() {
    for (std::unique_lock lock(mutex_); !has_left_;) {
      poll();
      wake_.wait_for(lock, open_.empty() || is_broken_ ? 100'000us : 500us);
    }
  }

  MPI_Comm world_ = own_communicator();
  Ring ring_{own_communicator()};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::map<int64_t, Operation> open_;  // by ticket
  int64_t added_ = 0, posted_ = 0;
  bool is_broken_ = false, has_left_ = false;
  std::thread helper_;
};

// MPI_Finalize would wait for ranks that are waiting for this one.
void end_process(int status, void* /*argument*/) {
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  if (is_finalized != 0) return;
  if (status != 0) abort_job(status);
  MPI_Finalize();
}

void start_mpi() {
  int is_started = 0;
  int threading = 0;
  MPI_Initialized(&is_started);
  if (is_started == 0) {
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading), "start");
    on_exit(end_process, nullptr);
  }
  MPI_Query_thread(&threading);
  if (threading != MPI_THREAD_MULTIPLE)
    fail("Reel calls MPI from two threads: start it with MPI_Init_thread and MPI_THREAD_MULTIPLE");
}

}  // namespace
}  // namespace reel::mpi

extern "C" reel::Transport* reel_open_mpi() {
  using namespace reel::mpi;
  start_mpi();
  auto* transport = new MpiTransport;
  // Whoever calls MPI_Finalize, it first deletes the attributes of MPI_COMM_SELF.
  const auto leave = [](MPI_Comm, int, void* value, void*) {
    static_cast<MpiTransport*>(value)->leave();
    return MPI_SUCCESS;
  };
  int key = 0;
  check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave, &key, nullptr), "make a key");
  check(MPI_Comm_set_attr(MPI_COMM_SELF, key, transport), "set an attribute");
  return transport;
}
