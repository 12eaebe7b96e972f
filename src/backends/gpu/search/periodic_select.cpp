// kNN in a periodic box. A warp walks the tree of the wrapped points once for each cell that one of
// its queries reaches, and measures each leaf from the caller's own coordinates.

#include "algorithms/periodic/cell_list.h"
#include "algorithms/periodic/search.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/search/tree_select.h"

namespace nearfield::gpu {
namespace {

/// A shift between wrapped positions in 30 bits, which sort like it.
struct ShiftCode {
  static constexpr int kBits = 10;
  static constexpr int32_t kLimit = 1 << (kBits - 1);

  NF_DEVICE static uint32_t of(const Shift3& shift) {
    uint32_t code = 0;
    for (const int32_t step : shift) code = (code << kBits) + static_cast<uint32_t>(step + kLimit);
    return code;
  }

  NF_DEVICE static int32_t step(uint32_t code, int row) {
    return static_cast<int32_t>((code >> (kBits * (2 - row))) % (2 * kLimit)) - kLimit;
  }
};

template <class T, int kSlots, bool kLater>
class ImagePacket {
  using Keys = ImageKeys<T>;
  using Lists = FirstK<Keys, kSlots, kLater>;
  using Query = ImageQuery<T, 3>;

  /// A row that reaches into more is left to `select_image_row`, which holds up no other.
  static constexpr int64_t kMostCells = 1 << 14;

 public:
  struct Shared {
    Lists::Shared queues;
    PacketWalk<T>::Shared ranks;
    Site<T> points[kLeafSize];
    Shift3 shifts[kLeafSize];
  };

  /// A lane without a query of its own passes that of another, and is not `present`.
  NF_DEVICE ImagePacket(const SearchProblem<T>& problem, const ImageTreeView<T, 3>& view,
                        const FixedRows<T>& rows, Columns columns, Shared& shared, int32_t query,
                        bool present)
      : problem_(problem),
        view_(view),
        rows_(rows),
        shared_(shared),
        query_(problem, view.boxes, query),
        cutoff_(query_.probe().cutoff),
        searches_(present && query_.can_match()),
        lists_(shared.queues, columns, last_taken(columns), -1) {}

  /// Returns whether this lane's row is complete.
  NF_DEVICE bool search(int32_t home, int num_seeds) {
    CellRange<3> done;
    CellRange<3> cells;
    bool complete = true;
    T length = 0;
    for (bool is_first = true;; is_first = false) {
      Shift3 cell = cells.low;
      do {
        if (is_first || !done.holds(cell)) visit(cell, home, is_first ? num_seeds : 0);
      } while (cells.advance(cell));
      done = cells;
      searches_ = searches_ && (is_first || length < query_.reach());
      if (!warp_any(searches_)) return complete;
      length = smaller(is_first ? query_.thinnest() : 2 * length, query_.reach());
      if (searches_ && !query_.find_cells(length, cells)) searches_ = complete = false;
      if (!searches_) cells = done;
      cells.include(done);
      int32_t farthest = 0;
#pragma unroll
      for (int row = 0; row < 3; ++row) {
        cells.low[row] = warp_min(cells.low[row]);
        cells.high[row] = warp_max(cells.high[row]);
        farthest = larger(larger(-cells.low[row], cells.high[row]), farthest);
      }
      if (farthest >= ShiftCode::kLimit || cells.count() > kMostCells)
        return complete && !searches_;
      if (searches_ &&
          static_cast<T>(farthest) * query_.lattice().longest_step >= ShiftCode::kLimit) {
        searches_ = complete = false;
      }
    }
  }

  /// Lanes that are to write nothing pass -1.
  NF_DEVICE void write(int32_t own_row) const {
    const auto dim = static_cast<int>(problem_.points.dim);
    lists_.write([&](int lane, int column, const typename Keys::Key& key) {
      const int32_t row = shuffle(own_row, lane);
      const int32_t base = shuffle(rows_.index_base(query_.probe()), lane);
      Shift3 shift;
#pragma unroll
      for (int axis = 0; axis < 3; ++axis)
        shift[axis] = shuffle(query_.wrapped().shift[axis], lane);
      if (row < 0 || column < 0) return;
      const Pair<T> pair = Keys::pair(key);
      const bool used = pair.index >= 0;
      const int64_t at = (row * rows_.k) + column;
      rows_.write(at, used ? pair.distance : kInfinity<T>, used ? pair.index - base : -1);
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) {
        if (axis >= dim) continue;
        rows_.shifts[(at * dim) + axis] = used ? ShiftCode::step(Keys::code(key), axis) +
                                                     shift[axis] - view_.shifts[pair.index][axis]
                                               : 0;
      }
    });
  }

 private:
  NF_DEVICE Keys::Key last_taken(Columns columns) {
    if (!kLater || !searches_) return {};
    const Probe<T>& probe = query_.probe();
    const int64_t at = (probe.site.index * rows_.k) + columns.first - 1;
    searches_ = rows_.indices.get(at) >= 0;
    if (!searches_) return {};
    Image<T, 3> last{0, static_cast<int32_t>(rows_.indices.get(at)) + rows_.index_base(probe), {}};
    Shift3 between{};
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      if (axis < problem_.points.dim)
        last.shift[axis] = rows_.shifts[(at * problem_.points.dim) + axis];
      between[axis] =
          last.shift[axis] - query_.wrapped().shift[axis] + view_.shifts[last.index][axis];
    }
    bool zero = false;
    const T distance =
        image_distance(problem_, query_.lattice(), query_.wrapped().given.data(), last, zero);
    return Keys::of(distance, last.index, ShiftCode::of(between));
  }

  NF_DEVICE void visit(const Shift3& cell, int32_t home, int num_seeds) {
    bool takes_part = searches_;
#pragma unroll
    for (int row = 0; row < 3; ++row) takes_part &= cell[row] == 0 || query_.lattice().repeats(row);
    const auto moved = query_.moved_to(cell);
    // The tree sees wrapped positions, so it is given the wider limit.
    Probe<T> seen = query_.probe();
    seen.site = {moved.position[0], moved.position[1], moved.position[2], 0};
    seen.cutoff.last_tie = kLargest<int32_t>;
    const auto widen = [&] {
      seen.cutoff.limit = takes_part ? query_.limit_from(moved) : -1;
      // Nothing is nearer than 0, so there the index decides.
      seen.cutoff.end =
          cutoff_.limit == 0 ? smaller(cutoff_.last_tie, cutoff_.end - 1) + 1 : cutoff_.end;
    };
    widen();
    Probe<T> whole = seen;
    whole.cutoff.end = cutoff_.end;
    PacketWalk<T> walk(problem_, view_.tree, shared_.ranks, Sort::distance, whole, home, num_seeds,
                       false);
    const uint32_t code = ShiftCode::of(moved.shift);
    const int32_t barred = keeps_own_image(problem_, moved.shift) ? -1 : query_.probe().site.index;
    for (int32_t leaf = 0; leaf >= 0;) {
      bool wanted = false;
      leaf = walk.next(seen, wanted);
      wanted = wanted && leaf >= 0;
      const bool any = warp_any(wanted);
      const unsigned changes = any ? load_leaf(leaf) : 0;
      std::array<T, 3> offset{};
#pragma unroll 1
      for (int first = 0; first < kLeafSize; first += Lists::kBatch) {
#pragma unroll 2
        for (int i = first; any && i < first + Lists::kBatch; ++i) {
          if (((changes >> i) & 1U) != 0) offset = offset_to(moved.shift, shared_.shifts[i]);
          const Site<T> point = shared_.points[i];
          const auto& from = query_.wrapped().given;
          const T dx = (point.x - from[0]) + offset[0];
          const T dy = (point.y - from[1]) + offset[1];
          const T dz = (point.z - from[2]) + offset[2];
          const T distance = distance_of(problem_.metric, dx, dy, dz);
          const bool differs = !problem_.exclude_coincident | (dx != 0) | (dy != 0) | (dz != 0);
          lists_.offer(wanted & (distance <= cutoff_.limit) &
                           (point.index >= query_.probe().begin) & (point.index < cutoff_.end) &
                           (point.index != barred) & differs,
                       Keys::of(distance, point.index, code));
        }
        sync_warp();
        if (lists_.settle(cutoff_, first > 0 && (leaf < 0 || walk.ends_seeds())) && searches_) {
          query_.narrow(cutoff_.limit, cutoff_.last_tie);
          widen();
        }
      }
    }
  }

  /// Returns a bit for each point whose shift is not that of the one before.
  NF_DEVICE unsigned load_leaf(int32_t leaf) const {
    const int lane = lane_id();
    Shift3 shift{};
    if (lane < kLeafSize) {
      Site<T> site = view_.tree.points[(leaf * kLeafSize) + lane];
      if (is_finite(site.x)) {
        shift = view_.shifts[site.index];
        site = problem_.points.site(site.index);
      }
      shared_.points[lane] = site;
      shared_.shifts[lane] = shift;
    }
    bool changes = lane == 0;
#pragma unroll
    for (const int32_t step : shift) changes |= shuffle_up(step, 1) != step;
    sync_warp();
    return ballot(changes);
  }

  [[nodiscard]] NF_DEVICE std::array<T, 3> offset_to(Shift3 shift, const Shift3& point) const {
#pragma unroll
    for (int row = 0; row < 3; ++row) shift[row] += query_.wrapped().shift[row] - point[row];
    return query_.lattice().offset(shift);
  }

  const SearchProblem<T>& problem_;
  const ImageTreeView<T, 3>& view_;
  const FixedRows<T>& rows_;
  Shared& shared_;
  Query query_;
  Cutoff<T> cutoff_;
  bool searches_;
  Lists lists_;
};

/// `left` has a flag for each slot, whose row some pass could not complete.
template <class T, int kSlots, bool kLater>
NF_DEVICE void select_images_kernel(Block<kSelectWarps * kWarpSize> block,
                                    const SearchProblem<T>& problem,
                                    const ImageTreeView<T, 3>& view, const FixedRows<T>& rows,
                                    Columns columns, const Packets<T>& packets, uint8_t* left) {
  using Packet = ImagePacket<T, kSlots, kLater>;
  NF_SHARED(shared, typename Packet::Shared[kSelectWarps]);
  const int64_t number = (int64_t{block.x} * kSelectWarps) + warp_id();
  const int64_t first_slot = number * packets.size;
  if (first_slot >= problem.queries.size) return;
  const int64_t slot = first_slot + lane_id();
  const bool present =
      lane_id() < packets.size && slot < problem.queries.size && (!kLater || left[slot] == 0);
  const int32_t query = view.query_at(present ? slot : first_slot);
  Packet packet(problem, view, rows, columns, shared[warp_id()], query, present);
  const bool complete =
      packet.search(packets.home(number), packets.num_seeds(columns.first + kSlots));
  if (present) left[slot] = complete ? 0 : 1;
  packet.write(present && complete ? query : -1);
}

template <class T>
void select(Executor& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  // Unsorted, all of a cloud is tested in each of the cells around a query.
  const bool small = problem.points.largest_cloud() <= kSmallCloud / 8;
  const ImageTree<T, 3> index(exec, args, problem, small ? TreeOrder::given : TreeOrder::curve);
  index.boxes.report(exec);
  const auto rows = FixedRows<T>::of(args);
  const PacketPlan<T> plan(exec, problem, index.tree, small, true);
  const auto left = exec.scratch<uint8_t>(problem.queries.size);
  in_passes<16, 128 / sizeof(T)>(args.k, [&](auto slots, auto later, Columns columns) {
    exec.launch("select_images", kernel<select_images_kernel<T, slots(), later()>>(),
                query_blocks(problem, plan.packets.size, kSelectWarps, 2048 * args.k), problem,
                index.view, rows, columns, plan.packets, left.get());
  });
  select_image_rows(exec, problem, index.view, rows, left.get());
  report_selection(exec, index.boxes);
}

}  // namespace

void tuned_periodic_knn(const Context& ctx, const SelectArgs& args) {
  // Each pass walks again through what the earlier ones took.
  if (args.points.points.shape(-1) > 3 || args.k > 32 * kMostSlots) {
    return portable_table().periodic_knn(ctx, args);
  }
  Executor exec(ctx);
  with_coordinate_type(args.points,
                       [&]<class T>(T) { select(exec, args, SearchProblem<T>::of(args)); });
}

}  // namespace nearfield::gpu
