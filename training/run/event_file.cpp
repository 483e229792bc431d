// A file is a run of TFRecords, each of which holds an `Event` in protobuf's wire format.
#include <unistd.h>

#include <bit>
#include <chrono>
#include <reel/core/error.hpp>
#include <reel/training/run/event_file.hpp>

namespace reel::training {
namespace {

enum Wire { whole = 0, eight_bytes = 1, counted = 2, four_bytes = 5 };

std::string bytes_of(auto value) { return {reinterpret_cast<const char*>(&value), sizeof(value)}; }

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

std::string field(int number, Wire wire, const std::string& value) {
  return varint(number << 3 | wire) + (wire == counted ? varint(value.size()) : "") + value;
}

// With its masked CRC-32C.
std::string checked(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82f63b78;
  }
  return bytes + bytes_of(std::rotr(~crc, 15) + 0xa282ead8);
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

void EventFile::write_event(int64_t step, const std::string& fields) {
  const std::string event = field(1, eight_bytes, bytes_of(seconds_since_1970())) +
                            field(2, whole, varint(step)) + fields;
  if (!(file_ << checked(bytes_of(uint64_t{event.size()})) << checked(event) << std::flush))
    fail(folder_, ": cannot write TensorBoard's events");
}

void EventFile::add(int64_t step, const Scalars& scalars) {
  if (!file_.is_open()) {
    file_.open(message(folder_, "/events.out.tfevents.", static_cast<int64_t>(seconds_since_1970()),
                       ".reel.", getpid()),
               std::ios::binary | std::ios::app);
    write_event(0, field(3, counted, "brain.Event:2"));
    write_event(step, field(7, counted, field(1, whole, varint(1))));  // SessionLog::START
  }
  std::string summary;
  for (const auto& [name, value] : scalars)
    summary +=
        field(1, counted,
              field(1, counted, name) + field(2, four_bytes, bytes_of(static_cast<float>(value))));
  write_event(step, field(5, counted, summary));
}

}  // namespace reel::training
