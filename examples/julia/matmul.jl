# Tune a tiled matrix product that lies in a file, with Kernel Tuner's form of the call.
using KernelTuner

n = 256
A, B, C = rand(Float32, n, n), rand(Float32, n, n), zeros(Float32, n, n)

results, env = tune_kernel(
    "matmul!", joinpath(@__DIR__, "matmul_kernel.jl"), (n, n), [C, A, B], [("TILE", [4, 8, 16, 32])];
    block_size_names=["TILE", "TILE"],
    answer=[A * B, nothing, nothing],
    metrics=["GFLOP/s" => "2 * $n^3 / (time * 1e6)"],
)

println("Best: TILE=", env["best_config"]["TILE"])
