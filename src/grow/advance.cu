#include "grow/gain.h"
#include "grow/stages.h"
#include "primitives/random.h"
#include "primitives/scan.cuh"

namespace sapwood {
namespace {

/// A thread owns a node: it takes the node's best candidate, and makes the next level's job. With
/// `kOrdered` there is one block, and it hands out numbers by scans rather than by atomics.
template <bool kOrdered>
struct AdvanceLevel {
  static constexpr int kThreads = kOrdered ? 256 : 64;
  GrowView g;
  Pass pass;
  Advance advance;

  SAPWOOD_DEVICE void Choose(int id, std::int64_t place, std::uint32_t jobs) const {
    Node& node = g.nodes[id];
    node.gain = BestGain(g, node);
    if (!WorthSplitting(g.rules, node.gain)) return;
    node.feature = static_cast<std::int32_t>(OrderOf(node.best));
    int const categorical = g.bins.feature_layout[node.feature].categorical_index;
    std::uint32_t const tasks =
        TasksPerJob(g, jobs, categorical >= 0 ? g.categorical_count : g.bins.features);
    std::int64_t at = place * tasks + (categorical >= 0 ? categorical : node.feature) % tasks;
    if (categorical >= 0) {
      for (int word = 0; word < g.set_words; ++word) {
        g.node_sets[std::int64_t{id} * g.set_words + word] =
            g.candidate_sets[at * g.set_words + word];
      }
      at += g.candidate_capacity;
    }
    node.bin = g.candidates[at].bin;
    node.default_left = g.candidates[at].default_left;
    for (int t = 0; t < g.targets; ++t)
      g.Targets(id)[t].left = g.candidate_lefts[at * g.targets + t];
  }

  /// Whether a child matters to the loss, but its Hessian plus lambda is too few units for an
  /// accurate weight. That needs large gradients, next to no Hessian, and next to no lambda.
  [[nodiscard]] SAPWOOD_DEVICE bool TooLight(Stats child, Scale const& scale) const {
    constexpr float kNegligibleGain = 1e-6F;
    double const divisor = child.hess + g.rules.reg_lambda;
    return child.hess > 0 && divisor < scale.hess_unit * (1 << kLeastBits) &&
           child.grad * child.grad > kNegligibleGain * divisor;
  }

  /// Writes the children's sums, weights and bounds. Returns the side with the smaller Hessian,
  /// which stands in for the one with fewer rows.
  SAPWOOD_DEVICE int WeighBoth(int id, int first, Node* children) const {
    int const direction = Direction(g.rules, g.nodes[id].feature);
    Scale const* scales = g.gradients.scales + g.tree_states[g.nodes[id].tree].column;
    double balance = 0;
    for (int t = 0; t < g.targets; ++t) {
      NodeTarget const parent = g.Targets(id)[t];
      Stats const l = ToStats(parent.left, scales[t]);
      Stats const r = ToStats(parent.sum - parent.left, scales[t]);
      if (TooLight(l, scales[t]) || TooLight(r, scales[t]))
        g.control->refusal = Refusal::kOutOfRange;
      ChildWeights const w = WeighChildren(g.rules, parent, l, r, direction);
      NodeTarget left{parent.left, {}, w.left, parent.lower, parent.upper};
      NodeTarget right{parent.sum - parent.left, {}, w.right, parent.lower, parent.upper};
      bool const from_difference =
          g.rules.vector_leaves || g.rules.conventions.middle_from_difference;
      float const middle =
          from_difference ? w.left + 0.5F * (w.right - w.left) : (w.left + w.right) / 2;
      if (direction > 0) left.upper = right.lower = middle;
      if (direction < 0) left.lower = right.upper = middle;
      g.Targets(first)[t] = left;
      g.Targets(first + 1)[t] = right;
      children[0].own_gain += GainAsLeaf(g.rules, l, left);
      children[1].own_gain += GainAsLeaf(g.rules, r, right);
      balance += l.hess - r.hess;
    }
    return balance <= 0 ? 0 : 1;
  }

  /// The first of `amount` numbers from a counter. Every thread calls this, if only for 0.
  SAPWOOD_DEVICE std::uint32_t Take(std::uint32_t* counter, std::uint32_t amount) const {
    if constexpr (!kOrdered) return amount == 0 ? 0 : AtomicAdd(counter, amount);
    std::uint32_t const start = *counter;
    auto const [before, total] =
        BlockScan(amount, 0U, Plus{}, SharedMemory<WaveTotals<std::uint32_t>>());
    if (ThreadIndex() == 0) *counter = start + total;
    SyncBlock();  // The counter is written.
    return start + before;
  }

  struct Tickets {
    int first;               ///< Of the children.
    std::int32_t histogram;  ///< For the smaller child, or -1 if both will be built.
  };

  /// Numbers the children, queues them as a job, and passes on or frees the node's histogram.
  [[nodiscard]] SAPWOOD_DEVICE Tickets Queue(Node const& node, bool splits) const {
    Control& control = *g.control;
    Level& next = control.levels[~pass.depth & 1];
    Tickets tickets{static_cast<int>(next.first_node + Take(&next.nodes, splits ? 2 : 0)), -1};
    if (pass.last) return tickets;
    bool const small = advance.small_rows > 0 && node.rows <= advance.small_rows;
    bool const wants_histogram = splits && !small && node.histogram >= 0;
    std::uint32_t const taken = Take(&control.free_head, wants_histogram ? 1 : 0);
    JobKind kind = small ? kSmallJob : advance.overflow;
    if (wants_histogram && taken < control.free_limit) {
      tickets.histogram = g.free_histograms[taken % g.kept_histograms];
      kind = kKeptJob;
    }
    SAPWOOD_UNROLL
    for (int k = 0; k < kJobKinds; ++k) {
      std::uint32_t const job = Take(&next.jobs[k], splits && k == kind ? 1 : 0);
      if (splits && k == kind) advance.next_jobs[k][job] = tickets.first;
    }
    bool const frees = node.histogram >= 0 && tickets.histogram < 0;
    std::uint32_t const freed = Take(&control.free_tail, frees ? 1 : 0);
    if (frees) g.free_histograms[freed % g.kept_histograms] = node.histogram;
    return tickets;
  }

  /// Gives the children their lists and histograms, and returns which of them need their rows
  /// listed.
  SAPWOOD_DEVICE std::uint16_t Furnish(Node const& node, std::int32_t histogram, int smaller,
                                       Node* children) const {
    // The siblings' lists grow towards each other in a space that holds all of the parent's rows.
    std::int64_t const origin =
        AtomicAdd(&g.control->levels[~pass.depth & 1].listed, std::int64_t{node.rows});
    children[0].list_origin = origin;
    children[1].list_origin = origin + node.rows - 1;
    if (histogram < 0) return Route::kListLeft | Route::kListRight;
    SAPWOOD_UNROLL
    for (int side = 0; side < 2; ++side) {
      children[side].derived = side != smaller;
      children[side].histogram = side == smaller ? histogram : node.histogram;
    }
    return smaller == 0 ? Route::kListLeft : Route::kListRight;
  }

  /// `id` is negative for a thread without a node.
  SAPWOOD_DEVICE void Expand(int id) const {
    Node node{};
    node.histogram = -1;
    if (id >= 0) node = g.nodes[id];
    bool const splits =
        id >= 0 && (advance.limited ? node.rank >= 0 : WorthSplitting(g.rules, node.gain));
    auto const [first, histogram] = Queue(node, splits);
    if (!splits) return;
    Node children[2] = {};
    SAPWOOD_UNROLL
    for (int side = 0; side < 2; ++side) {
      children[side].key = Draw(node.key, side);
      children[side].tree = node.tree;
      children[side].parent = id;
      children[side].rank = children[side].histogram = -1;
      children[side].list_step = side == 0 ? 1 : -1;
    }
    int const smaller = WeighBoth(id, first, children);
    std::uint16_t flags = pass.last ? 0 : Furnish(node, histogram, smaller, children);
    FeatureLayout const layout = g.bins.feature_layout[node.feature];
    if (node.default_left) flags |= Route::kDefaultLeft;
    if (layout.categorical_index >= 0) flags |= Route::kCategorical;
    g.routes[id] = {static_cast<std::uint32_t>(first),
                    g.one_slot_each ? ByteOfSlot(layout.first_slot, g.bins.masked) : node.feature,
                    node.bin, static_cast<std::uint16_t>(layout.bins), flags};
    g.routes[first] = g.routes[first + 1] = {};
    g.nodes[first] = children[0];
    g.nodes[first + 1] = children[1];
    g.nodes[id].left = first;
    if (!advance.limited) g.nodes[id].rank = 0;
  }

  SAPWOOD_DEVICE void operator()() const {
    std::uint32_t const jobs = pass.Count(g);
    for (std::int64_t first = BlockIndex() * kThreads; first < std::int64_t{2} * jobs;
         first += GridSize()) {
      std::int64_t const place = first + ThreadIndex();
      bool const exists = place / 2 < jobs && place % 2 < pass.Sides();
      int const id = exists ? pass.FirstNode(place / 2) + static_cast<int>(place % 2) : -1;
      if (advance.choose && exists) Choose(id, place, jobs);
      if (advance.expand) Expand(id);
    }
  }
};

}  // namespace

void AdvanceNodes(GrowView const& g, Pass const& pass, Advance const& advance) {
  std::int64_t const blocks = ResidentBlocks<AdvanceLevel<false>>(std::int64_t{2} * pass.max_jobs);
  if (advance.ordered) {
    Launch(AdvanceLevel<true>{g, pass, advance}, Min<std::int64_t>(1, blocks),
           sizeof(WaveTotals<std::uint32_t>));
  } else {
    Launch(AdvanceLevel<false>{g, pass, advance}, blocks);
  }
}

}  // namespace sapwood
