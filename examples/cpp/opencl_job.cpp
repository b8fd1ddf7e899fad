// Tune an OpenCL kernel as a job. The core builds, verifies and times it, so this program links no OpenCL.

#include <iostream>
#include <numeric>

#include <ktune.hpp>

const char *const source = R"(
__kernel void saxpy(__global float *y, __global const float *x, float a, int n) {
    int first = get_global_id(0) * per_item;
    for (int i = first; i < first + per_item && i < n; i++)
        y[i] += a * x[i];
}
)";

int main() try {
    const int n = 1 << 18;
    const float a = 2;
    std::vector<float> x(n), y(n, 1), expected(n);
    std::iota(x.begin(), x.end(), 0.0f);
    for (int i = 0; i < n; i++) expected[i] = y[i] + a * x[i];

    ktune::Job job;
    job.name = "saxpy";
    job.source = source;
    job.problem_size = n;
    job.arguments = {ktune::array(y), ktune::array(x), a, n};
    job.parameters = {{"block_size_x", {64, 256}}, {"per_item", {1, 8}}};
    job.options = {
        {"grid_div_x", ktune::List{"block_size_x", "per_item"}},
        {"answer", ktune::List{ktune::array(expected), nullptr, nullptr, nullptr}},
    };

    const ktune::Value best = ktune::Client().tune(job).best;
    std::cout << "Best: block_size_x=" << best["block_size_x"] << ", per_item=" << best["per_item"] << ", "
              << best["time"] << " ms\n";
} catch (const ktune::Error &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
