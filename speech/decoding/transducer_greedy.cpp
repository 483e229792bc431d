// Each sample is at its own frame, and all take one step at a time, chosen on the device.
#include <reel/autograd/operations.hpp>
#include <reel/autograd/tape.hpp>
#include <reel/speech/decoding/transducer_search.hpp>

namespace reel::speech {
namespace {

class Walk {
 public:
  Walk(const TransducerSearch& model, const Tensor& encoded, const Tensor& frames)
      : model_(model),
        encoded_(encoded),
        frames_(frames),
        frame_(zeros_like(frames)),
        states_(model.start()) {
    states_ = states_.expand({frames.size(0), states_.size(1)});
    if (!model.options.durations.empty())
      durations_ = tensor(model.options.durations, encoded.device());
  }

  // float64 [batch, 4]: the label, or 0, with its frame, its duration and its probability.
  Tensor step() {
    const Tensor place = minimum(frame_, encoded_.size(1) - 1).reshape({-1, 1, 1});
    const Tensor heard = gather(encoded_, 1, place.expand(encoded_.shape().with(1, 1))).squeeze(1);
    const Tensor logits = model_.join(heard, states_.slice(1, 0, model_.width()));
    const auto [probability, best] = max(softmax(logits.slice(1, 0, model_.classes)), 1);
    const Tensor label = where(frame_ < frames_, best, 0);
    const Tensor emits = label != 0;
    const Tensor duration =
        durations_.defined()
            ? index_select(durations_, 0, argmax(logits.slice(1, model_.classes), 1))
            : zeros_like(label);
    const Tensor moves = ~emits | (at_frame_ + 1 >= TransducerSearch::most_labels_at_frame);
    const Tensor advance = maximum(duration, moves);
    Tensor taken = stack({label, frame_, duration, probability.to(DType::float64)}, 1);
    if (label.device().is_cuda() || any(emits).item<bool>())
      states_ = where(emits.unsqueeze(1), model_.advance(states_, label), states_);
    at_frame_ = where(advance > 0, 0, at_frame_ + 1);
    frame_ = frame_ + advance;
    return taken;
  }

  bool is_done() const { return all(frame_ >= frames_).item<bool>(); }

 private:
  const TransducerSearch& model_;
  Tensor encoded_, frames_, durations_;
  Tensor frame_, states_, at_frame_ = frame_;
};

}  // namespace

Tensor checked_frames(const TransducerSearch& model, const Tensor& encoded, const Tensor& frames) {
  if (encoded.rank() != 3 || encoded.size(2) != model.width())
    fail("Transducer: the encoder's output is ", encoded.shape(), ", not [batch, time, ",
         model.width(), "]");
  detail::live_positions("Transducer", frames, encoded.size(0), encoded.size(1));
  return frames.to(DType::int64).to(encoded.device());
}

std::vector<std::vector<Emission>> TransducerSearch::greedy(const Tensor& encoded,
                                                            const Tensor& frames) const {
  const NoGrad unrecorded;
  Walk walk(*this, encoded, checked_frames(*this, encoded, frames));
  std::vector<std::vector<Emission>> results(encoded.size(0));
  const size_t steps_between_waits = encoded.device().is_cuda() ? 32 : 1;
  while (!walk.is_done()) {
    std::vector<Tensor> steps(steps_between_waits);
    for (Tensor& step : steps) step = walk.step();
    const std::vector<double> taken = stack(steps, 1).to_vector<double>();
    for (size_t i = 0; i < taken.size(); i += 4) {
      if (taken[i] == 0) continue;
      results[i / 4 / steps_between_waits].push_back(
          {static_cast<int32_t>(taken[i]), static_cast<int64_t>(taken[i + 1]),
           static_cast<int64_t>(taken[i + 2]), taken[i + 3]});
    }
  }
  return results;
}

}  // namespace reel::speech
