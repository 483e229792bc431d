// Exchanges between GPUs. They run on a stream of their own, beside the work that comes between
// their halves. They are never part of a graph: NCCL requires all ranks to capture an exchange
// together, but each rank's traces follow its own shapes.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <reel/backends/cuda/runtime/context.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/log.hpp>
#include <thread>

#ifdef REEL_WITH_NCCL
#include <nccl.h>

namespace reel::cuda {
namespace {

// The library is large, and most programs never need it.
struct Nccl {
  void* library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);

#define REEL_FUNCTION(own, name) \
  decltype(&name) own = reinterpret_cast<decltype(&name)>(library ? dlsym(library, #name) : nullptr)
  REEL_FUNCTION(error_text, ncclGetErrorString);
  REEL_FUNCTION(unique_id, ncclGetUniqueId);
  REEL_FUNCTION(join, ncclCommInitRank);
  REEL_FUNCTION(late_error, ncclCommGetAsyncError);
  REEL_FUNCTION(all_reduce, ncclAllReduce);
  REEL_FUNCTION(all_gather, ncclAllGather);
  REEL_FUNCTION(reduce_scatter, ncclReduceScatter);
  REEL_FUNCTION(broadcast, ncclBroadcast);
#undef REEL_FUNCTION
};

const Nccl& nccl() {
  static const Nccl functions;
  return functions;
}

void check_nccl(ncclResult_t status, const char* action) {
  if (status != ncclSuccess) fail("NCCL failed to ", action, ": ", nccl().error_text(status));
}

// Like the contexts, it is never destroyed.
struct Communicator {
  Device device;
  ncclComm_t handle = nullptr;  // null if the ranks go through the host
  cudaStream_t stream = nullptr;
  std::once_flag once;
};

// Why the ranks cannot use NCCL. All of them get the same answer.
std::string obstacle(Device device, Transport& transport) {
  struct Member {
    std::array<char, sizeof(cudaUUID_t)> gpu;
    bool has_nccl;
  };
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device.index()), "describe the GPU");
  Member own{.has_nccl = nccl().library != nullptr};
  std::memcpy(own.gpu.data(), &properties.uuid, own.gpu.size());
  std::vector<Member> all(transport.size);
  transport.run({Exchange::Kind::all_gather, DType::uint8, sizeof(own)}, &own, all.data());
  if (!std::ranges::all_of(all, &Member::has_nccl)) return "a rank cannot load libnccl.so.2";
  std::ranges::sort(all, {}, &Member::gpu);
  return std::ranges::adjacent_find(all, {}, &Member::gpu) != all.end() ? "ranks share a GPU" : "";
}

// The other ranks need the exchanges that are still queued here, unless the job is failing.
void finish_before_exit(int status, void* communicator) {
  const Device device = static_cast<Communicator*>(communicator)->device;
  if (status == 0) table(device).drain(device);
}

// When a link fails, the GPUs wait for ever while their hosts still hear each other.
void watch(ncclComm_t handle, Transport* transport) {
  ncclResult_t status = ncclSuccess;
  while (status == ncclSuccess || status == ncclInProgress) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    if (nccl().late_error(handle, &status) != ncclSuccess) return;
  }
  std::fprintf(stderr, "rank %d: NCCL has failed: %s\n", transport->rank,
               nccl().error_text(status));
  transport->abort(1);
}

void open(Communicator& communicator, Device device, Transport& transport) {
  context(device);
  if (const std::string reason = obstacle(device, transport); !reason.empty())
    return logging::info("The GPUs exchange through the host, since ", reason, ".");
  ncclUniqueId own{};
  ncclUniqueId shared{};
  if (transport.rank == 0) check_nccl(nccl().unique_id(&own), "start");
  transport.run({Exchange::Kind::broadcast, DType::uint8, sizeof(own)}, &own, &shared);
  check_nccl(nccl().join(&communicator.handle, transport.size, shared, transport.rank), "connect");
  int lowest = 0;
  int highest = 0;
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "describe the GPU");
  check(cudaStreamCreateWithPriority(&communicator.stream, cudaStreamNonBlocking, highest),
        "make a stream");
  communicator.device = device;
  on_exit(finish_before_exit, &communicator);
  if (transport.size > 1) std::thread(watch, communicator.handle, &transport).detach();
  logging::debug("the GPUs exchange through NCCL");
}

void* connect(Device device, Transport& transport) {
  auto& communicator = for_device<Communicator>(device);
  std::call_once(communicator.once, [&] { open(communicator, device, transport); });
  return communicator.handle != nullptr ? &communicator : nullptr;
}

ncclDataType_t datatype_of(DType lane) {
  if (is_floating(lane)) return lane == DType::float32 ? ncclFloat32 : ncclFloat64;
  if (lane == DType::uint64) return ncclUint64;
  return lane == DType::int32 ? ncclInt32 : ncclInt64;
}

ncclRedOp_t operation_of(Scalar op) {
  if (op == Scalar::add || op == Scalar::mul) return op == Scalar::add ? ncclSum : ncclProd;
  return op == Scalar::minimum ? ncclMin : ncclMax;
}

ncclResult_t enqueue(const call::Collective& call, ncclComm_t handle, cudaStream_t stream) {
  const Exchange& what = call.progress->exchange;
  const void* from = call.from.data();
  void* to = call.to.data();
  if (what.kind == Exchange::Kind::all_gather)
    return nccl().all_gather(from, to, what.bytes(), ncclUint8, handle, stream);
  if (what.kind == Exchange::Kind::broadcast)
    return nccl().broadcast(from, to, what.bytes(), ncclUint8, what.root, handle, stream);
  if (what.kind == Exchange::Kind::reduce_scatter)
    return nccl().reduce_scatter(from, to, call.to.numel(), datatype_of(what.type),
                                 operation_of(what.op), handle, stream);
  return nccl().all_reduce(from, to, what.count, datatype_of(what.type), operation_of(what.op),
                           handle, stream);
}

void run(const call::Collective& call) {
  if (call.needs_host()) return run_through_host(call);
  call::Collective::Progress& progress = *call.progress;
  const auto& communicator = *static_cast<const Communicator*>(progress.communicator);
  cudaStream_t work = context(call.to.device()).stream;
  if (!progress.event) {
    cudaEvent_t made = nullptr;
    check(cudaEventCreateWithFlags(&made, cudaEventDisableTiming), "make an event");
    progress.event = std::shared_ptr<void>(made, cudaEventDestroy);
  }
  auto* event = static_cast<cudaEvent_t>(progress.event.get());
  if (call.finishes) return check(cudaStreamWaitEvent(work, event), "wait for an exchange");
  progress.transport->announce(progress.exchange);
  check(cudaEventRecord(event, work), "record an event");
  check(cudaStreamWaitEvent(communicator.stream, event), "order an exchange");
  check_nccl(enqueue(call, communicator.handle, communicator.stream), "begin an exchange");
  check(cudaEventRecord(event, communicator.stream), "record an event");
}

}  // namespace

const Installer installer([](Table& table) {
  table.connect = connect;
  table.entry<call::Collective>().run = run;
});

}  // namespace reel::cuda

#else

const reel::Installer installer([](reel::Table& table) {
  table.entry<reel::call::Collective>().run = reel::run_through_host;
});

#endif
