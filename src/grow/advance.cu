#include "grow/gain.h"
#include "grow/stages.h"
#include "primitives/random.h"
#include "runtime/kernel.cuh"

namespace sapwood {
namespace {

/// A thread owns a node: it takes the node's best candidate, and makes the next level's job.
struct AdvanceLevel {
  static constexpr int kThreads = 64;
  GrowView g;
  Pass pass;
  Advance advance;

  SAPWOOD_DEVICE void Choose(int id, std::int64_t place, std::uint32_t jobs) const {
    Node& node = g.nodes[id];
    node.gain = GainOf(node.best);
    if (!WorthSplitting(g.rules, node.gain)) return;
    node.feature = static_cast<std::int32_t>(OrderOf(node.best));
    int const categorical = g.bins.feature_layout[node.feature].categorical_index;
    std::uint32_t const workers =
        WorkersPerJob(g, jobs, categorical >= 0 ? g.categorical_count : g.bins.features);
    std::int64_t at = place * workers + (categorical >= 0 ? categorical : node.feature) % workers;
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
      ChildWeights const w = WeighChildren(g.rules, parent, l, r, direction);
      NodeTarget left{parent.left, {}, w.left, parent.lower, parent.upper};
      NodeTarget right{parent.sum - parent.left, {}, w.right, parent.lower, parent.upper};
      float const middle =
          g.rules.vector_leaves ? w.left + 0.5F * (w.right - w.left) : (w.left + w.right) / 2;
      if (direction > 0) left.upper = right.lower = middle;
      if (direction < 0) left.lower = right.upper = middle;
      g.Targets(first)[t] = left;
      g.Targets(first + 1)[t] = right;
      children[0].own_gain += GainAt(g.rules, l, w.left);
      children[1].own_gain += GainAt(g.rules, r, w.right);
      balance += l.hess - r.hess;
    }
    return balance <= 0 ? 0 : 1;
  }

  /// -1 if there is none.
  [[nodiscard]] SAPWOOD_DEVICE std::int32_t TakeSlot() const {
    std::uint32_t const at = AtomicAdd(&g.control->free_head, 1U);
    return at < g.control->free_limit ? g.free_slots[at % g.kept_slots] : -1;
  }

  SAPWOOD_DEVICE void GiveBack(std::int32_t slot) const {
    if (slot >= 0) g.free_slots[AtomicAdd(&g.control->free_tail, 1U) % g.kept_slots] = slot;
  }

  /// Queues the children as a job, and returns which of them need their rows listed.
  SAPWOOD_DEVICE std::uint16_t Queue(Node const& node, int first, int smaller,
                                     Node* children) const {
    Level& next = g.control->levels[~pass.depth & 1];
    // The siblings' lists grow towards each other in a space that holds all of the parent's rows.
    std::int64_t const origin = AtomicAdd(&next.listed, std::int64_t{node.rows});
    children[0].list_origin = origin;
    children[1].list_origin = origin + node.rows - 1;
    bool const small = node.rows <= advance.small_rows;
    std::int32_t const slot = small || node.slot < 0 ? -1 : TakeSlot();
    JobKind kind = small ? kSmallJob : advance.overflow;
    if (slot >= 0) kind = kKeptJob;
    std::uint32_t const job = AtomicAdd(&next.jobs[kind], 1U);
    SAPWOOD_UNROLL
    for (int k = 0; k < kJobKinds; ++k) {
      if (k == kind) advance.next_jobs[k][job] = first;
    }
    if (slot < 0) {
      GiveBack(node.slot);
      return Route::kListLeft | Route::kListRight;
    }
    SAPWOOD_UNROLL
    for (int side = 0; side < 2; ++side) {
      children[side].derived = side != smaller;
      children[side].slot = side == smaller ? slot : node.slot;
    }
    return smaller == 0 ? Route::kListLeft : Route::kListRight;
  }

  SAPWOOD_DEVICE void Expand(int id) const {
    Node const node = g.nodes[id];
    if (advance.limited ? node.rank < 0 : !WorthSplitting(g.rules, node.gain)) {
      GiveBack(node.slot);
      return;
    }
    Level& next = g.control->levels[~pass.depth & 1];
    auto const first = static_cast<int>(next.first_node + AtomicAdd(&next.nodes, 2U));
    Node children[2] = {};
    SAPWOOD_UNROLL
    for (int side = 0; side < 2; ++side) {
      children[side].key = Draw(node.key, side);
      children[side].tree = node.tree;
      children[side].parent = id;
      children[side].rank = children[side].slot = -1;
      children[side].list_step = side == 0 ? 1 : -1;
    }
    int const smaller = WeighBoth(id, first, children);
    std::uint16_t flags = pass.last ? 0 : Queue(node, first, smaller, children);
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
    for (std::int64_t place = GridThread(); place < std::int64_t{2} * jobs; place += GridSize()) {
      if (place % 2 >= pass.Sides()) continue;
      int const id = pass.FirstNode(place / 2) + static_cast<int>(place % 2);
      if (advance.choose) Choose(id, place, jobs);
      if (advance.expand) Expand(id);
    }
  }
};

}  // namespace

void AdvanceNodes(GrowView const& g, Pass const& pass, Advance const& advance) {
  Launch(AdvanceLevel{g, pass, advance},
         ResidentBlocks<AdvanceLevel>(std::int64_t{2} * pass.max_jobs));
}

}  // namespace sapwood
