#include <reel/core/dispatch/calls/collective.hpp>
#include <reel/core/dispatch/table.hpp>

namespace reel {

std::string to_string(const Exchange& exchange) {
  const std::string what = message(exchange.count, " ", exchange.type);
  if (exchange.kind == Exchange::Kind::all_gather)
    return "all_gather of " + what +
           (exchange.root > 0 ? message(" for weight ", exchange.root) : "");
  if (exchange.kind == Exchange::Kind::reduce_scatter) return "reduce_scatter of " + what;
  if (exchange.kind == Exchange::Kind::broadcast)
    return message("broadcast of ", what, " from rank ", exchange.root);
  return message("all_reduce (", info_of(exchange.op).name, ") of ", what);
}

void run_through_host(const call::Collective& call) {
  call::Collective::Progress& progress = *call.progress;
  const Device device = call.to.device();
  if (!call.finishes) {
    progress.host_from = call.from;
    progress.host_to = call.to;
    if (device.is_cuda()) {
      progress.host_from = Array::empty(call.from.shape(), call.from.dtype(), Device::cpu());
      progress.host_to = Array::empty(call.to.shape(), call.to.dtype(), Device::cpu());
      table(device).download(device, progress.host_from.data(), call.from.data(),
                             call.from.bytes());
      table(device).wait(device);
    }
    progress.ticket = progress.transport->begin(progress.exchange, progress.host_from.data(),
                                                progress.host_to.data());
    return;
  }
  progress.transport->finish(progress.ticket);
  if (device.is_cuda())
    table(device).upload(device, call.to.data(), progress.host_to.data(), call.to.bytes());
  progress.host_from = progress.host_to = {};
}

PendingExchange::PendingExchange(Transport& transport, const Exchange& exchange,
                                 const Array& from) {
  const Device device = from.device();
  const auto connect = table(device).connect;
  Shape shape = from.shape();
  if (exchange.kind == Exchange::Kind::all_gather) shape.insert(0, transport.size);
  if (exchange.kind == Exchange::Kind::reduce_scatter) shape = shape.part(1, shape.size());
  call_ = {from.contiguous(), Array::empty(shape, from.dtype(), device),
           std::make_shared<call::Collective::Progress>(call::Collective::Progress{
               &transport, exchange, connect != nullptr ? connect(device, transport) : nullptr})};
  dispatch(device, call_, "exchange: begin");
}

PendingExchange::~PendingExchange() {
  if (call_.progress && watchers.tracer == nullptr) call_.progress->transport->abandon();
}

Array PendingExchange::finish() {
  call_.finishes = true;
  dispatch(call_.to.device(), call_, "exchange: wait");
  return std::exchange(call_, {}).to;
}

}  // namespace reel
