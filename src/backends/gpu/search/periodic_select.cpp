// kNN in a periodic box.

#include "algorithms/periodic/search.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/search/image_packet.h"
#include "backends/gpu/search/tree_select.h"

namespace nearfield::gpu {
namespace {

/// A walk of the wide tree takes all of a block's dynamic shared memory.
template <int kDim>
constexpr int kImageWarps = kDim == 3 ? kSelectWarps : 1;

/// `left` has a flag for each slot, whose row some pass could not complete.
template <class T, int kDim, int kSlots, bool kLater>
NF_DEVICE void select_images_kernel(Block<kImageWarps<kDim> * kWarpSize> block,
                                    const SearchProblem<T>& problem,
                                    const ImageTreeView<T, kDim>& view, const FixedRows<T>& rows,
                                    Columns columns, const Packets<T>& packets, uint8_t* left) {
  using Packet = ImagePacket<T, kDim, kSlots, kLater>;
  NF_SHARED(shared, typename Packet::Shared[kImageWarps<kDim>]);
  const int64_t number = (int64_t{block.x} * kImageWarps<kDim>)+warp_id();
  const int64_t first_slot = number * packets.size;
  if (first_slot >= problem.queries.size) return;
  const int64_t slot = first_slot + lane_id();
  const bool present =
      lane_id() < packets.size && slot < problem.queries.size && (!kLater || left[slot] == 0);
  const int32_t query = view.query_at(present ? slot : first_slot);
  Packet packet(problem, view, rows, columns, shared[warp_id()], query, present);
  const bool complete =
      packet.search(packets.size, packets.home(number), packets.num_seeds(columns.first + kSlots));
  if (present) left[slot] = complete ? 0 : 1;
  packet.write(present && complete ? query : -1);
}

template <class T, int kDim>
void select_in_packets(Executor& exec, const SelectArgs& args, const SearchProblem<T>& problem,
                       const ImageTree<T, kDim>& index, const Packets<T>& packets) {
  if (index.boxes.report(exec).is_mixed())
    return portable_table().periodic_knn(exec.context(), args);
  const auto rows = FixedRows<T>::of(args);
  const auto left = exec.scratch<uint8_t>(problem.queries.size);
  LaunchShape shape = query_blocks(problem, packets.size, kImageWarps<kDim>, 2048 * args.k);
  if (kDim > 3) shape.shared_bytes = WideWalk<T>::shared_bytes(problem.points.dim);
  constexpr int kMost = kDim == 3 ? 128 / sizeof(T) : 16;
  in_passes<16, kMost>(args.k, [&](auto slots, auto later, Columns columns) {
    exec.launch("select_images", kernel<select_images_kernel<T, kDim, slots(), later()>>(), shape,
                problem, index.view, rows, columns, packets, left.get());
  });
  select_image_rows<kDim>(exec, problem, index.view, rows, left.get());
  report_selection(exec, index.boxes);
}

template <class T>
void select(Executor& exec, const SelectArgs& args, const SearchProblem<T>& problem) {
  if (problem.is_wide()) {
    const int size = WideWalk<T>::queries_per_warp(exec, problem.queries.size);
    return select_in_packets(exec, args, problem,
                             ImageTree<T, kMaxBoxDim>(exec, {exec, args, problem}),
                             {size, false, nullptr});
  }
  // Unsorted, all of a cloud is tested in each of the cells around a query.
  const bool small = problem.points.largest_cloud() <= kSmallCloud / 8;
  const ImageTree<T, 3> index(exec, {exec, args, problem},
                              small ? TreeOrder::given : TreeOrder::curve, InKdBlocks{});
  select_in_packets(exec, args, problem, index,
                    PacketPlan<T>(exec, problem, index.tree, small, true).packets);
}

}  // namespace

void tuned_periodic_knn(const Context& ctx, const SelectArgs& args) {
  // Each pass walks again through what the earlier ones took, which in the end costs more than a
  // heap.
  if (args.k > 256 * kMostSlots) return portable_table().periodic_knn(ctx, args);
  Executor exec(ctx);
  with_coordinate_type(args.points,
                       [&]<class T>(T) { select(exec, args, SearchProblem<T>::of(args)); });
}

}  // namespace nearfield::gpu
