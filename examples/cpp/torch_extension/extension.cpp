// One PyTorch operator for CPU, CUDA and XPU tensors. Nothing is copied on the way in or out.

#include <nearfield/torch.h>
#include <torch/library.h>

#include <tuple>

namespace nf = nearfield;

namespace {

std::tuple<at::Tensor, at::Tensor> radius_graph(const at::Tensor& points, double radius) {
  const nf::Context ctx = nf::torch_context(points.device());
  const nf::Neighbors found = nf::radius_search(
      ctx, nf::from_torch(points),
      {.radius = radius, .sort = nf::Sort::index, .return_distances = false, .exclude_self = true});
  return {nf::to_torch(nf::query_indices(ctx, found)), nf::to_torch(found.indices)};
}

}  // namespace

TORCH_LIBRARY(example, library) {
  library.def("radius_graph(Tensor points, float radius) -> (Tensor, Tensor)");
  library.impl("radius_graph", c10::DispatchKey::CompositeExplicitAutograd, radius_graph);
}
