// The search goes frame by frame. A hypothesis waits at the frame where its last step landed, and
// those that meet there with the same labels become one. All samples share each call of the joiner.
#include <algorithm>
#include <cmath>
#include <map>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/tape.hpp>
#include <reel/speech/decoding/transducer_search.hpp>

namespace reel::speech {
namespace {

// In nats: a step this far behind a frame's best hypothesis is not followed.
constexpr double reach = 12;

// Hypotheses share what they have in common, so that a long recording costs no copies.
struct History {
  struct Node {
    Emission emission;
    int64_t parent;
  };
  std::vector<Node> nodes{{{}, 0}};  // the first is before all labels

  int64_t add(int64_t parent, const Emission& emission) {
    nodes.push_back({emission, parent});
    return std::ssize(nodes) - 1;
  }

  std::vector<Emission> up_to(int64_t node) const {
    std::vector<Emission> all;
    for (; node != 0; node = nodes[node].parent) all.push_back(nodes[node].emission);
    return {all.rbegin(), all.rend()};
  }
};

struct Hypothesis {
  uint64_t hash = 0;  // of the labels
  double score = 0;
  int64_t node = 0;
  Emission next{};  // a label after the node's, until this is known to be worth a node
  Tensor state{};   // the predictor's, which has yet to see `next`
  Hotwords::Match hotwords{};

  double rank() const { return score + hotwords.score(); }
};

class Beam {
 public:
  // Of the two, the likelier gives the frames.
  void add(const Hypothesis& more) {
    const auto [place, is_new] = by_labels_.try_emplace(more.hash, more);
    if (is_new) return;
    Hypothesis& old = place->second;
    const double total =
        std::max(old.score, more.score) + std::log1p(std::exp(-std::abs(old.score - more.score)));
    if (more.score > old.score) old = more;
    old.score = total;
  }

  std::vector<Hypothesis> take_best(int width, History& history, bool is_end = false) {
    std::vector<Hypothesis> best;
    for (const auto& [hash, each] : std::exchange(by_labels_, {})) best.push_back(each);
    std::ranges::stable_sort(best, std::ranges::greater(), [&](const Hypothesis& each) {
      return each.rank() - (is_end ? each.hotwords.unearned() : 0);
    });
    best.resize(std::min<size_t>(best.size(), width));
    for (Hypothesis& each : best) {
      if (each.next.label != 0) each.node = history.add(each.node, each.next);
    }
    return best;
  }

 private:
  std::map<uint64_t, Hypothesis> by_labels_;
};

class Search {
 public:
  Search(const TransducerSearch& model, const Tensor& encoded, std::vector<int64_t> frames,
         int width, const Hotwords& hotwords, const Alphabet* alphabet)
      : model_(model),
        hotwords_(hotwords),
        alphabet_(alphabet),
        encoded_(encoded),
        frames_(std::move(frames)),
        width_(width),
        waiting_(frames_.size()) {
    for (std::map<int64_t, Beam>& beams : waiting_) beams[0].add({.state = model.start()[0]});
  }

  void cross(int64_t t) {
    std::vector<double> floors(frames_.size(), -HUGE_VAL);
    for (int round = 0; round <= TransducerSearch::most_labels_at_frame; ++round) {
      Active active;
      for (size_t n = 0; n < frames_.size(); ++n) {
        auto beam = t < frames_[n] ? waiting_[n].extract(t) : std::map<int64_t, Beam>::node_type();
        if (beam.empty()) continue;
        for (const Hypothesis& each : beam.mapped().take_best(width_, history_)) {
          floors[n] = std::max(floors[n], each.score - reach);
          active.emplace_back(n, each);
        }
      }
      if (active.empty()) return;
      catch_up(active);
      extend(active, t, floors, round == TransducerSearch::most_labels_at_frame);
    }
  }

  std::vector<Emission> result(size_t n) {
    const std::vector<Hypothesis> best = waiting_[n][frames_[n]].take_best(1, history_, true);
    if (best.empty()) fail("Transducer: the logits are not numbers");
    return history_.up_to(best[0].node);
  }

 private:
  using Active = std::vector<std::pair<size_t, Hypothesis>>;

  void catch_up(Active& active) const {
    std::vector<Tensor> states;
    std::vector<int64_t> labels;
    for (const auto& [n, each] : active) {
      if (each.next.label == 0) continue;
      states.push_back(each.state);
      labels.push_back(each.next.label);
    }
    if (labels.empty()) return;
    const Tensor advanced = model_.advance(stack(states), tensor(labels, encoded_.device()));
    for (int64_t i = 0; auto& [n, each] : active) {
      if (std::exchange(each.next, {}).label != 0) each.state = advanced[i++];
    }
  }

  Tensor logits_of(const Active& active, int64_t t) const {
    std::vector<int64_t> samples;
    std::vector<Tensor> predicted;
    for (const auto& [n, each] : active) {
      samples.push_back(static_cast<int64_t>(n));
      predicted.push_back(each.state.slice(0, 0, model_.width()));
    }
    const Tensor heard = index_select(encoded_.select(1, t), 0, tensor(samples, encoded_.device()));
    return model_.join(heard, stack(predicted)).to(DType::float32);
  }

  void extend(const Active& active, int64_t t, const std::vector<double>& floors, bool must_move) {
    const Tensor logits = logits_of(active, t);
    const Tensor tokens = log_softmax(logits.slice(1, 0, model_.classes));
    const int64_t count = std::min<int64_t>(width_, model_.classes - 1);
    const auto [top, places] = topk(tokens.slice(1, 1), count);
    const std::vector<int64_t>& durations = model_.options.durations;
    const std::vector<double> rows =
        cat({tokens.slice(1, 0, 1), top, places + 1, log_softmax(logits.slice(1, model_.classes))},
            1)
            .to_vector<double>();
    const double* row = rows.data();
    for (const auto& [n, from] : active) {
      for (size_t k = 0; k < std::max<size_t>(durations.size(), 1); ++k) {
        const int64_t duration = durations.empty() ? 0 : durations[k];
        const double before = from.score + (durations.empty() ? 0 : row[1 + 2 * count + k]);
        // A blank is always followed, so that some hypothesis reaches the end.
        if ((durations.empty() || duration > 0) && before + row[0] > -HUGE_VAL)
          waiting_[n][std::min(t + std::max<int64_t>(duration, 1), frames_[n])].add(
              {from.hash, before + row[0], from.node, {}, from.state, from.hotwords});
        if (must_move && duration == 0) continue;
        for (int64_t i = 1; i <= count && before + row[i] > floors[n]; ++i) {
          const auto label = static_cast<int32_t>(row[count + i]);
          waiting_[n][std::min(t + duration, frames_[n])].add(
              {(from.hash ^ from.hash >> 29) * 0x9e3779b97f4a7c15 + label,
               before + row[i],
               from.node,
               {label, t, duration, std::exp(row[i])},
               from.state,
               hotwords_.empty() ? from.hotwords
                                 : hotwords_.after(from.hotwords, alphabet_->text_of(label))});
        }
      }
      row += 1 + 2 * count + std::ssize(durations);
    }
  }

  const TransducerSearch& model_;
  const Hotwords& hotwords_;
  const Alphabet* alphabet_;
  Tensor encoded_;
  std::vector<int64_t> frames_;
  int width_;
  std::vector<std::map<int64_t, Beam>> waiting_;  // for each sample, by frame
  History history_;
};

}  // namespace

std::vector<std::vector<Emission>> TransducerSearch::beam(const Tensor& encoded,
                                                          const Tensor& frames, int kept,
                                                          const Hotwords& hotwords,
                                                          const Alphabet* alphabet) const {
  if (kept < 1) fail("Transducer: the beam's width is ", kept);
  if (!hotwords.empty() && alphabet == nullptr) fail("Transducer: hotwords need the alphabet");
  const NoGrad unrecorded;
  Search search(*this, encoded, checked_frames(*this, encoded, frames).to_vector<int64_t>(), kept,
                hotwords, alphabet);
  for (int64_t t = 0; t < encoded.size(1); ++t) search.cross(t);
  std::vector<std::vector<Emission>> results(encoded.size(0));
  for (size_t n = 0; n < results.size(); ++n) results[n] = search.result(n);
  return results;
}

}  // namespace reel::speech
