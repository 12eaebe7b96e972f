// The C++ half of overhead.py: `overhead POINTS RADIUS CALLS BATCHES < coordinates` prints the
// microseconds per search of each batch.

#include <nearfield/nearfield.h>

#include <chrono>
#include <iostream>
#include <string>

namespace nf = nearfield;

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const nf::Context ctx = nf::Context::cpu();
  const nf::Tensor points = ctx.empty({std::stoi(argv[1]), 3}, nf::float32);
  if (!std::cin.read(points.data<char>(), points.nbytes())) return 1;
  const nf::RadiusSearchOptions options{.radius = std::stod(argv[2])};
  const int calls = std::stoi(argv[3]);

  for (int batch = std::stoi(argv[4]); batch > 0; --batch) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) nf::radius_search(ctx, points, options);
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    std::cout << took.count() / calls << '\n';
  }
}
