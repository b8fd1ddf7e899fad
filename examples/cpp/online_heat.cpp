// Tune a simulation's own loop while it runs. Each step does its real work once, and tries one tiling.

#include <algorithm>
#include <chrono>
#include <iostream>

#include <ktune.hpp>

constexpr int n = 256, steps = 40;
using Grid = std::vector<float>;

// One step of heat diffusion. Gives the milliseconds that it took.
double diffuse(Grid &heat, Grid &next, int rows, int columns) {
    const auto start = std::chrono::steady_clock::now();
    for (int top = 1; top < n - 1; top += rows)
        for (int left = 1; left < n - 1; left += columns)
            for (int y = top; y < std::min(top + rows, n - 1); y++)
                for (int at = y * n + left, end = y * n + std::min(left + columns, n - 1); at < end; at++)
                    next[at] = 0.25f * (heat[at - 1] + heat[at + 1] + heat[at - n] + heat[at + n]);
    heat.swap(next);
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

Grid hot_edge() {
    Grid heat(n * n);
    std::fill_n(heat.begin(), n, 100.0f);
    return heat;
}

int main() try {
    ktune::Search search(ktune::Client(), {{"rows", {1, 4, 16, 64}}, {"columns", {4, 16, 64, 256}}},
                         {{"restrictions", ktune::List{"rows <= columns"}}});
    Grid heat = hot_edge(), next = heat;
    ktune::Value best;

    for (int step = 0; step < steps; step++) {
        const auto trial = best.is_nil() ? search.ask() : std::nullopt;
        if (!trial && best.is_nil()) best = search.close().best; // From here on, the core is not asked.
        const ktune::Value tiling = trial ? trial->configuration : best;
        const double time = diffuse(heat, next, tiling["rows"].as<int>(), tiling["columns"].as<int>());
        if (trial) search.tell(*trial, time);
    }

    Grid untiled = hot_edge();
    for (int step = 0; step < steps; step++) diffuse(untiled, next, n, n);
    std::cout << "Best: rows=" << best["rows"] << ", columns=" << best["columns"] << ". The result is "
              << (heat == untiled ? "right" : "wrong") << ".\n";
    return heat == untiled ? 0 : 1;
} catch (const ktune::Error &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
