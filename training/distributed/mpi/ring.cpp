#include <algorithm>
#include <charconv>
#include <cstring>
#include <reel/training/distributed/mpi/ring.hpp>
#include <thread>
#include <utility>

namespace reel::mpi {
namespace {

constexpr double pulse_seconds = 0.25;

double patience_in_seconds() {
  const char* text = std::getenv("REEL_RANK_TIMEOUT");
  if (text == nullptr || *text == '\0') return 30;
  double seconds = -1;
  const char* end = std::from_chars(text, text + std::strlen(text), seconds).ptr;
  if (*end != '\0' || !(seconds == 0 || seconds >= 1))
    fail("REEL_RANK_TIMEOUT is '", text, "': use 1 or more seconds, or 0 to wait for ever");
  return seconds;
}

bool gathers_weight(const Intent& intent) {
  return intent && intent->kind == Exchange::Kind::all_gather && intent->root > 0;
}

std::string described(const Intent& intent) {
  return intent ? "calls " + to_string(*intent) : "has ended";
}

}  // namespace

Ring::Ring(MPI_Comm communicator) : communicator_(communicator), patience_(patience_in_seconds()) {
  int size = 0;
  MPI_Comm_rank(communicator, &rank_);
  MPI_Comm_size(communicator, &size);
  next_ = (rank_ + 1) % size;
  previous_ = (rank_ + size - 1) % size;
}

void Ring::tell(const Intent& intent) {
  own_.push_back(intent);
  send({Note::Kind::intent, intent});
}

void Ring::send(const Note& note) {
  Sending& sending = sending_.emplace_back(Sending{note, MPI_REQUEST_NULL});
  check(MPI_Isend(&sending.note, sizeof(Note), MPI_BYTE, next_, 0, communicator_, &sending.request),
        "reach the next rank");
  sent_at_ = Clock::now();
}

void Ring::receive() {
  for (int waiting = 0;;) {
    check(MPI_Iprobe(previous_, 0, communicator_, &waiting, MPI_STATUS_IGNORE), "listen");
    if (waiting == 0) return;
    Note note{};
    check(MPI_Recv(&note, sizeof(Note), MPI_BYTE, previous_, 0, communicator_, MPI_STATUS_IGNORE),
          "hear the previous rank");
    silence_ = 0;
    if (note.kind == Note::Kind::intent) heard_.push_back(note.intent);
    if (note.kind == Note::Kind::closed) previous_has_closed_ = true;
  }
}

// Time in which this rank was suspended, as the whole job may be, does not count as silence.
void Ring::watch() {
  using Seconds = std::chrono::duration<double>;
  const Clock::time_point now = Clock::now();
  silence_ += std::min(Seconds(now - std::exchange(polled_at_, now)).count(), 2 * pulse_seconds);
  if (patience_ > 0 && silence_ > patience_) {
    end_job(message("rank ", previous_, " has not been heard for ", patience_,
                    " s: it has died or stopped, or cannot be reached (REEL_RANK_TIMEOUT)"));
  }
  if (!has_closed_ && Seconds(now - sent_at_).count() >= pulse_seconds) send({Note::Kind::alive});
}

int64_t Ring::poll() {
  receive();
  watch();
  for (int sent = 0; !sending_.empty(); sending_.pop_front()) {
    check(MPI_Test(&sending_.front().request, &sent, MPI_STATUS_IGNORE), "reach the next rank");
    if (sent == 0) break;
  }
  for (; !own_.empty() && !heard_.empty(); own_.pop_front(), heard_.pop_front(), ++agreed_) {
    if (own_.front() == heard_.front()) continue;
    const bool is_sharded = gathers_weight(own_.front()) || gathers_weight(heard_.front());
    end_job(message("the ranks are out of step: rank ", previous_, " ", described(heard_.front()),
                    ", but rank ", rank_, " ", described(own_.front()),
                    is_sharded ? "; all ranks must use sharded weights in the same order, so none "
                                 "may skip a layer or have an empty batch (set drop_last)"
                               : ""));
  }
  return agreed_;
}

void Ring::close() {
  send({Note::Kind::closed});
  has_closed_ = true;
  for (; !previous_has_closed_ || !sending_.empty(); std::this_thread::yield()) poll();
}

}  // namespace reel::mpi
